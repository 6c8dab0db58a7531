//! Releases from package indexes.

use std::process::Command;

use axum::extract::Path;
use serde_json::json;

use crate::support::python_index::{make_wheel, serve_index};
use crate::support::{Desk, FEW_RUNS, Ran, culprit, reserved_port, serve_in_background};

#[test]
fn wheels_come_from_wherever_pip_is_set_to_look_under_all_of_a_toolchain_s_names() {
    let desk = Desk::new();
    let releases =
        [("toy_old", "1.8"), ("toy_old", "1.9.0"), ("toy_old", "1.9.1"), ("toy_new", "1.10.0"), ("toy_new", "1.11")];
    for (at, (name, version)) in releases.into_iter().enumerate() {
        let code = if at < 3 { "print('ok')" } else { "raise TypeError('no such overload')" };
        make_wheel(&desk.path(""), name, version, "py3-none-any", code);
    }
    let run = |good: &str, index: &[(&str, &str)]| -> Ran {
        desk.write(
            "bisect.toml",
            format!("good = {good}\n[toolchain]\npypi = ['toy-old', 'toy-new']\nrun = 'python3 -m toy'"),
        );
        desk.command(&["run", ".", "--json"]).envs(index.iter().copied()).output().unwrap().into()
    };
    let folder = desk.path("").display().to_string();
    let local = [("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", folder.as_str())];
    let report = run("1.8", &local).json();
    assert_eq!((culprit(&report), &report["changes"][0]["before"]["id"]), ("1.10.0", &json!("1.9.1")));

    let unknown = run("1.7", &local);
    assert!(
        unknown.status == 2 && unknown.stderr.contains("no release 1.7; use one from 1.8 to 1.11"),
        "{}",
        unknown.stderr
    );
    let closed = format!("http://127.0.0.1:{}/", reserved_port());
    let unreachable = run("1.8", &[("PIP_INDEX_URL", &closed), ("PIP_EXTRA_INDEX_URL", &closed), ("PIP_RETRIES", "0")]);
    assert!(unreachable.status == 3 && unreachable.stderr.contains("cannot reach its index"), "{}", unreachable.stderr);
}

#[test]
fn a_yanked_wheel_is_searched_and_previews_and_variants_only_when_they_are_named() {
    let desk = Desk::new();
    let (works, fails) = ("", "raise TypeError('no such overload')");
    let releases = [("1.0", works), ("1.0+cpu", fails), ("1.1rc1", fails), ("1.1", fails), ("1.2", fails)];
    for (version, code) in [&releases[..], &[("1.3rc1", works), ("1.3", works)]].concat() {
        make_wheel(&desk.path("index"), "toy", version, "py3-none-any", code);
    }
    let index = serve_index(desk.path("index"), &["1.1", "1.3"]);
    let run = |ends: &str| {
        desk.write("bisect.toml", format!("{ends}\n{FEW_RUNS}\n[toolchain]\npypi = 'toy'\nrun = 'python3 -m toy'"));
        let settings = [("PIP_INDEX_URL", &*index), ("PIP_EXTRA_INDEX_URL", ""), ("PIP_CONFIG_FILE", "/dev/null")];
        Ran::from(desk.command(&["run", ".", "--json"]).envs(settings).output().unwrap()).json()
    };
    let report = run("good = '1.0'");
    assert_eq!(culprit(&report), "1.1");
    assert!(report["notes"].to_string().contains("1.1 has been yanked"), "{report:#}");
    assert_eq!(culprit(&run("good = '1.0'\nbad = '1.1rc1'")), "1.1rc1");
}

#[test]
fn official_binaries_are_listed_and_checked_by_their_sums() {
    let desk = Desk::new();
    let folder = desk.path("");
    let file = async move |Path(name): Path<String>| std::fs::read(folder.join(name)).unwrap();
    let url = serve_in_background(axum::Router::new().route("/{name}", axum::routing::get(file)));
    let mut versions = json!({});
    for (version, status) in [("1.10.0", 0), ("1.10.1", 0), ("1.11.0-rc1", 1), ("1.11.0", 1), ("1.11.1", 1)] {
        desk.write(&format!("julia-{version}/bin/julia"), format!("#!/bin/sh\n[ $# -gt 1 ] || exit {status}"));
        let pack = format!(
            "chmod +x julia-{version}/bin/julia; tar -czf {version}.tar.gz julia-{version}; sha256sum {version}.tar.gz"
        );
        let sum = Command::new("sh").args(["-c", &pack]).current_dir(desk.path("")).output().unwrap().stdout;
        let sum = if version == "1.10.1" { "0".repeat(64) } else { String::from_utf8_lossy(&sum[..64]).into_owned() };
        let triplet = format!("{}-linux-gnu", std::env::consts::ARCH);
        let file = json!({ "triplet": triplet, "url": format!("{url}/{version}.tar.gz"), "sha256": sum });
        versions[version] = json!({ "stable": !version.contains('-'), "files": [file] });
    }
    desk.write("versions.json", versions.to_string());
    desk.write("repro.jl", "");
    let list = format!("--env=JULIA_VERSIONS_URL={url}/versions.json");
    for toolchain in ["julia", "julia-official"] {
        let report = desk.call(&["run", "-t", toolchain, "--depth=release", "--json", &list, "repro.jl"]).json();
        let change = &report["changes"][0];
        assert_eq!((&change["before"]["id"], &change["candidates"]), (&json!("1.10.0"), &json!(["1.10.1", "1.11.0"])));
        assert_eq!(change["untestable"]["why"], "its archive is missing or damaged");
    }
}
