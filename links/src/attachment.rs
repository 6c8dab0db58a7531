//! Files attached to an issue, and the archives among them.

use std::io::{Cursor, Read};

use bisectrix_engine::job::{MAX_FILE_BYTES, MAX_FILES};
use flate2::read::MultiGzDecoder;
use lazy_regex::{regex_captures, regex_is_match};

use crate::failure::Failure;
use crate::files::Files;
use crate::http::Http;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// What a tar may spend on headers and padding.
const TAR_OVERHEAD: usize = MAX_FILES * 8192;

/// Without the token, which is for the API alone.
pub async fn download(http: &Http<'_>, path: &str) -> Result<Vec<u8>, Failure> {
    http.download(&format!("{}{path}", http.hosts.github_web), MAX_FILE_BYTES).await.map_err(|failure| {
        failure.if_missing("it is gone, or belongs to a private repository, whose attachments need a browser session")
    })
}

/// Adds the attachment, or what it holds. An archive inside an archive stays packed.
pub fn unpack(name: &str, bytes: Vec<u8>, files: &mut Files) -> Result<(), Failure> {
    let name = real_name(name);
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
    match ending.to_lowercase().as_str() {
        "zip" => unzip(&bytes, files),
        "tar" => untar(&bytes, files),
        ending @ ("gz" | "tgz") => {
            // With a `Content-Encoding`, the client has already inflated it.
            let bytes = match bytes.starts_with(&GZIP_MAGIC) {
                true => read(MultiGzDecoder::new(&bytes[..]), files.room.bytes + TAR_OVERHEAD)?,
                false => bytes,
            };
            // A browser saves a second copy as `repro.tar (1).gz`, so the name alone does not tell.
            if ending == "tgz" || stem.ends_with(".tar") || bytes.get(257..262) == Some(b"ustar") {
                untar(&bytes, files)
            } else {
                files.add(real_name(stem).to_owned(), bytes)
            }
        }
        _ => files.add(name.to_owned(), bytes),
    }
}

/// GitHub takes few kinds of file, so people add `.txt`. In `output.good.txt` it is the true ending.
fn real_name(name: &str) -> &str {
    let disguised = regex_captures!(
        r"(?xi)^(.+\.(?:
            ll|bc|mir|mlir|td|ptx|spv|spvasm|spt|s|asm|ttir|ttgir|hlo|
            c|cc|cpp|cxx|i|ii|h|hh|hpp|inc|cu|cuh|cui|hip|hipi|cl|clcpp|metal|hlsl|glsl|f90|
            jl|py|ipynb|sh|cmake|toml|json|ya?ml|patch|diff|npy|npz|bin|zip|tar|gz|tgz
        )|Makefile)\.txt$",
        name
    );
    disguised.map_or(name, |(_, name)| name)
}

fn unzip(bytes: &[u8], files: &mut Files) -> Result<(), Failure> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        // Some tools on Windows write its separator.
        let name = entry.name().map_err(damaged)?.replace('\\', "/");
        if entry.is_file() {
            add_entry(&name, entry, files)?;
        }
    }
    files.strip_top_folder();
    Ok(())
}

fn untar(bytes: &[u8], files: &mut Files) -> Result<(), Failure> {
    for entry in tar::Archive::new(bytes).entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if entry.header().entry_type().is_file() {
            add_entry(&name, entry, files)?;
        }
    }
    files.strip_top_folder();
    Ok(())
}

fn add_entry(name: &str, entry: impl Read, files: &mut Files) -> Result<(), Failure> {
    if regex_is_match!(r"(?:^|/)(?:(?:__MACOSX|\.git)/|(?:\.DS_Store|\._[^/]*)$)", name) {
        return Ok(());
    }
    let bytes = read(entry, files.room.bytes)?;
    files.add(name.trim_start_matches("./").to_owned(), bytes)
}

/// Counts what comes out, since the sizes that an archive states may be false.
fn read(reader: impl Read, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() > limit { Err(Failure::TooLarge) } else { Ok(bytes) }
}

fn damaged<Error>(_: Error) -> Failure {
    Failure::Other("the archive is damaged, has a password, or is packed by another method than deflate")
}
