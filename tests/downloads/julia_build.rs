//! The `julia` recipe's build and LLVM pin, on a stand-in for Julia's tree that keeps the rules of its Makefiles.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::extract::Path;
use axum::http::StatusCode;

use crate::julia_depot::shell;
use crate::support::{Desk, FEW_RUNS, Repo, answer, serve_in_background};

const MAKE_INC: &str = "include $(JULIAHOME)/Make.user
JLDOWNLOAD := false
JLCHECKSUM := $(JULIAHOME)/deps/tools/jlchecksum
include $(JULIAHOME)/deps/llvm.version
LLVM := $(JULIAHOME)/deps/srccache/llvm-$(LLVM_SHA1)
";

const MAKEFILE: &str = r#"JULIAHOME := $(CURDIR)
include Make.inc
all:
	$(MAKE) -C deps extract-llvm
	test "$$(cat $(LLVM)/version)" = $(LLVM_VER)
	echo '$(JULIA_CPU_TARGET)' | grep '^generic;'
binary-dist: all
	$(MAKE) -C doc
	test -d doc/_build/html
	mkdir -p julia-1a2b3c/bin
	install $(LLVM)/compiler julia-1a2b3c/bin/julia
	tar -czf julia-1a2b3c-linux.tar.gz julia-1a2b3c
"#;

const DEPS_MAKEFILE: &str = "JULIAHOME := $(abspath ..)
include ../Make.inc
extract-llvm:
	mkdir -p $(LLVM)
	$(JLDOWNLOAD) $(LLVM).tar.gz $(SERVER)/$(LLVM_SHA1)
	$(JLCHECKSUM) $(LLVM).tar.gz
	tar -xzf $(LLVM).tar.gz -C $(LLVM)
";

#[test]
fn a_source_build_skips_the_manual_and_enters_a_major_bump_of_llvm() {
    let desk = Desk::new();
    let llvm = Repo::new(desk.path("llvm"));
    let commit = |major: u32, status: u32, file: &str| {
        let cmake =
            format!("  set(LLVM_VERSION_MAJOR {major})\nset(LLVM_VERSION_MINOR 0)\nset(LLVM_VERSION_PATCH 1)\n");
        // The smoke test has more arguments than a run.
        let compiler = format!("#!/bin/sh\n[ $# -gt 1 ] || exit {status}\n");
        let files = [("llvm/CMakeLists.txt", ""), (file, &cmake), ("compiler", &compiler)];
        llvm.commit("Work on LLVM", &[&files[..], &[("version", &format!("{major}.0.1"))]].concat())
    };
    let (old_place, new_place) = ("llvm/CMakeLists.txt", "cmake/Modules/LLVMVersion.cmake");
    let commits = [(17, 0, old_place), (18, 0, old_place), (18, 1, old_place), (19, 1, new_place)];
    let commits = commits.map(|(major, status, file)| commit(major, status, file));

    let (source, requests) = (llvm.path.clone(), Arc::new(Mutex::new(Vec::new())));
    let seen = requests.clone();
    let archive = async move |Path(commit): Path<String>| {
        seen.lock().unwrap().push(commit.clone());
        shell(&source, &format!("git archive -o ../{commit}.tar.gz {commit}"));
        fs::read(source.with_file_name(format!("{commit}.tar.gz"))).map_err(|_| StatusCode::NOT_FOUND)
    };
    let url = serve_in_background(axum::Router::new().route("/llvm/{commit}", axum::routing::get(archive)));

    let fails = "#!/bin/sh\nexit 2\n";
    desk.write("kernelc/deps/tools/jlchecksum", fails);
    shell(&desk.repo.path, "chmod +x deps/tools/jlchecksum");
    let pin = |version: &str, commit: &str| {
        let pinned = format!("LLVM_VER := {version}\nLLVM_SHA1={commit}\nSERVER := {url}/llvm\n");
        let makefiles = [("Make.inc", MAKE_INC), ("Makefile", MAKEFILE), ("deps/Makefile", DEPS_MAKEFILE)];
        let others = [("doc/Makefile", "html:\n\tfalse\n"), ("deps/llvm.version", &pinned)];
        desk.repo.commit("Set LLVM's version", &[&makefiles[..], &others].concat())
    };
    let (good, bad) = (pin("17.0.1", &commits[0]), pin("19.0.1", &commits[3]));

    // The built-in recipe, with every public address replaced.
    let recipe = desk.call(&["toolchains", "julia"]).stdout;
    let recipe: toml::Table = recipe.parse().unwrap();
    let mut pins = recipe["pins"].clone();
    pins[0]["toolchain"] = toml::toml! { git = (llvm.path.to_str().unwrap()) }.into();
    desk.write("repro.jl", "");
    desk.write(
        "bisect.toml",
        format!(
            "good = '{good}'\nbad = '{bad}'\nrepro = 'repro.jl'\n{FEW_RUNS}\n[toolchain]\nextends = 'julia'\n\
             git = 'kernelc'\ntools = []\nprebuilt = '{url}/none/{{commit}}'\nenv.JULIA_DOWNLOAD_MIRROR = ''\npins = {pins}"
        ),
    );
    assert_eq!(answer(&desk.call(&["run", ".", "--json", "--jobs", "1"]).json()), ("llvm", &*commits[2]));
    let mut requests = requests.lock().unwrap().clone();
    requests.sort();
    assert!(requests.windows(2).all(|pair| pair[0] != pair[1]), "a file was downloaded twice: {requests:?}");
}
