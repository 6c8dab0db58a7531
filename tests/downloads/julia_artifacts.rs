//! A package that fetches its binaries as CUDA.jl does, from a server that sometimes fails.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::json;

use crate::julia_depot::{JULIA, Package, run, shell, uuid};
use crate::support::{answer, serve_in_background};

#[test]
fn artifacts_follow_the_preferences_outlast_failed_downloads_and_are_shared_while_intact() {
    let (folder, requests) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (served, seen) = (folder.path().to_owned(), requests.clone());
    let fails_at_first = async move |Path(name): Path<String>| {
        let mut seen = seen.lock().unwrap();
        let is_first = !seen.contains(&name);
        seen.push(name.clone());
        if is_first { Err(StatusCode::BAD_GATEWAY) } else { Ok(fs::read(served.join(name)).unwrap()) }
    };
    let url = serve_in_background(axum::Router::new().route("/{name}", axum::routing::get(fails_at_first)));
    let [(_, runtime), (toolkit_tree, toolkit)] = ["runtime11", "toolkit"].map(|name| {
        let pack = format!("echo {name} > name; tar -czf {name}.tar.gz name; sha256sum {name}.tar.gz");
        let sum = &shell(folder.path(), &pack)[..64];
        let tree = shell(folder.path(), "git init -q --object-format=sha1; git add name; git write-tree");
        let download = format!("download = [{{ url = \"{url}/{name}.tar.gz\", sha256 = \"{sum}\" }}]");
        (tree.clone(), format!("[{name}]\ngit-tree-sha1 = \"{tree}\"\nlazy = true\n{download}\n"))
    });

    // The runtime is chosen while Pkg installs, and the toolkit is fetched on first use.
    let [cards, binaries] = ["Cards", "Binaries"].map(Package::new);
    let select = format!(
        "get(Base.get_preferences(Base.UUID(\"{}\")), \"version\", \"\") == \"11\" && print({})",
        uuid("Binaries"),
        json!(runtime)
    );
    let files = [("Artifacts.toml", &*format!("{runtime}{toolkit}")), (".pkg/select_artifacts.jl", &select)];
    binaries.repo.commit("Name the artifacts", &files);
    let code = r#"const Pkg = Base.PkgId(Base.UUID("44cfe95a-1eb2-52ea-b672-e2afdf69b78f"), "Pkg")
        folder(name) = Base.require(Pkg).Artifacts.ensure_artifact_installed(name, "$(@__DIR__)/../Artifacts.toml")
        names() = [readchomp("$(folder(name))/name") for name in ("runtime11", "toolkit")]
        functional() = try isdir(folder("toolkit")) catch; false end"#;
    binaries.release("1.0.0", None, code);
    let (needs, code) = (Some(("Binaries", "1.0")), "import Binaries\nnames() = Binaries.names()");
    cards.release("1.0.0", needs, &format!("{code}\nwidth() = 32"));
    // It is set up first, and leaves a wrong toolkit for the other release to find.
    let spoil = format!(r#"functional() = write(mkpath(ENV["CACHE"] * "/artifacts/{toolkit_tree}") * "/name", "")"#);
    cards.release("1.1.0", needs, &format!("{code}\nwidth() = 31\n{spoil}"));

    let job = |preferences: &str| {
        let file = format!("contents.'LocalPreferences.toml' = {}", json!(preferences));
        let repro = "using Cards\n@assert Cards.names() == [\"runtime11\", \"toolkit\"]\n@assert Cards.width() == 32";
        run(repro, &format!("toolchain = 'Cards.jl'\ngood = '1.0.0'\ndepth = 'release'\n{file}\n{JULIA}"))
    };
    // The comment keeps apart what an earlier run of this test has cached.
    let report = job(&format!("# {}\n[Binaries]\nversion = \"11\"", folder.path().display())).json();
    assert_eq!(answer(&report), ("Cards.jl", "1.1.0"));
    let count = |name: &str| requests.lock().unwrap().iter().filter(|asked| asked.starts_with(name)).count();
    assert_eq!((count("runtime11"), count("toolkit")), (2, 3), "each fails once, and the toolkit is spoilt once");

    let broken = job("[Binaries]\nversion = ");
    let is_named = broken.stderr.contains("LocalPreferences.toml is not valid TOML");
    assert!(broken.status == 2 && is_named, "{}", broken.stderr);
}
