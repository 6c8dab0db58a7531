//! A private index of Python packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::serve_in_background;

const MAKE_WHEEL: &str = r#"
import sys, zipfile
name, version, tag, code = sys.argv[1:]
with zipfile.ZipFile(f"{name}-{version}-{tag}.whl", "w") as wheel:
    info = f"{name}-{version}.dist-info"
    wheel.writestr("toy.py", code)
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
    wheel.writestr(f"{info}/RECORD", "")
"#;

/// `code` becomes the module `toy`.
pub fn make_wheel(folder: &Path, name: &str, version: &str, tag: &str, code: &str) {
    fs::create_dir_all(folder).unwrap();
    let made = Command::new("python3").args(["-c", MAKE_WHEEL, name, version, tag, code]).current_dir(folder).status();
    assert!(made.unwrap().success());
}

/// Serves the folder's wheels as those of `toy`. Returns the index's address, with its password.
pub fn serve_index(folder: PathBuf, yanked: &'static [&str]) -> String {
    let answer = async move |request: Request| {
        let login = format!("Basic {}", BASE64_STANDARD.encode("reader:top@secret"));
        if request.headers().get("authorization").is_none_or(|given| *given != login) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        let link = |file: String| {
            let mark = if yanked.contains(&file.split('-').nth(1).unwrap()) { " data-yanked=\"\"" } else { "" };
            format!("<a href=\"{}\"{mark}>{file}</a><br>", file.replace('+', "%2B"))
        };
        match request.uri().path().strip_prefix("/toy/") {
            Some("") => {
                let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
                Html(format!("<!DOCTYPE html>{}", files.map(link).collect::<String>())).into_response()
            }
            Some(file) => {
                fs::read(folder.join(file.replace("%2B", "+"))).map_err(|_| StatusCode::NOT_FOUND).into_response()
            }
            None => StatusCode::NOT_FOUND.into_response(),
        }
    };
    serve_in_background(axum::Router::new().fallback(answer)).replace("://", "://reader:top%40secret@")
}
