//! Stacks of packages on real Julia, from a registry that the tests make.

use std::fs;

use serde_json::{Value, json};

use crate::julia_depot::{JULIA, Package, depot, run, uuid};
use crate::support::{Repo, answer, culprit};

fn levels(report: &Value) -> Vec<(&str, &str)> {
    let levels = std::iter::successors(Some(&report["changes"][0]), |level| {
        Some(&level["inside"]).filter(|inner| inner.is_object())
    });
    levels.map(|level| (level["toolchain"].as_str().unwrap(), level["after"]["id"].as_str().unwrap())).collect()
}

#[test]
fn a_fault_in_one_of_three_packages_gets_its_commit_and_clears_the_others() {
    let [arrays, compiler, kernels] = ["Arrays", "Compiler", "Kernels"].map(Package::new);
    arrays.release("1.0.0", None, "iota(n) = collect(1:n)");
    arrays.release("1.1.0", None, "iota(n) = [1:n;]");
    compiler.release("1.0.0", None, "lower(f) = f");
    compiler.commit("1.0.0", None, "lower(f) = x -> f(x)");
    let planted = compiler.commit("1.0.0", None, "lower(f) = x -> f(x[2:end])");
    compiler.release("1.1.0", None, "lower(f) = x -> f(x[2:end])");
    // Each release of Kernels pins its own Compiler, and that must not keep the two from being tried apart.
    kernels.release("1.0.0", Some(("Compiler", "1.0")), "using Compiler\ntotal(x) = Compiler.lower(sum)(x)");
    kernels.release("1.1.0", Some(("Compiler", "1.1")), "using Compiler\ntotal(xs) = Compiler.lower(sum)(xs)");

    let layer = |name: &str| {
        format!(
            "[[layers]]\nname = '{}'\ntoolchain = '{name}.jl'\ngood = '1.0.0'\nbad = '1.1.0'\n",
            name.to_lowercase()
        )
    };
    let keys =
        format!("toolchain = 'Kernels.jl'\ngood = '1.0'\nbad = '1.1'\n{}{}{JULIA}", layer("Arrays"), layer("Compiler"));
    let report = run("using Arrays, Kernels\n@assert Kernels.total(Arrays.iota(4)) == 10", &keys).json();
    assert_eq!(levels(&report), [("Compiler.jl", "1.1.0"), ("Compiler.jl", &*planted)], "{report:#}");
    assert_eq!((&report["outcome"], &report["cleared"]), (&json!("found"), &json!(["Kernels.jl", "arrays"])));
}

#[test]
fn a_release_leads_to_a_commit_and_on_to_a_commit_of_the_dependency_that_it_pins() {
    let (launcher, backend) = (Package::new("Launcher"), Repo::new(depot().join("sources/backend")));
    let widths = ["32", "2^5", "31", "30 + 1"]
        .map(|width| backend.commit("Set the warp's width", &[("warp.jl", &format!("width() = {width}"))]));
    let pinned = |at: usize| {
        fs::create_dir_all(launcher.repo.path.join("deps")).unwrap();
        fs::write(launcher.repo.path.join("deps/backend.version"), format!("BACKEND_SHA1 = {}\n", widths[at])).unwrap();
        fs::write(launcher.repo.path.join("deps/warp.jl"), backend.git(&["show", &format!("{}:warp.jl", widths[at])]))
            .unwrap();
    };
    let code = "include(\"../deps/warp.jl\")";
    pinned(0);
    launcher.release("1.0.0", None, code);
    pinned(3);
    let bump = launcher.commit("1.0.0", None, code);
    launcher.release("1.1.0", None, code);

    let keys = format!(
        r#"good = '1.0'
        bad = '1.1'
        toolchain.extends = 'Launcher.jl'
        [[toolchain.pins]]
        file = 'deps/backend.version'
        pattern = 'BACKEND_SHA1 = (\w+)'
        toolchain.git = '{0}'
        override = 'git --git-dir "{0}/.git" show "$PIN:warp.jl" > deps/warp.jl'
        {JULIA}"#,
        backend.path.display()
    );
    let report = run("using Launcher\n@assert Launcher.width() == 32", &keys).json();
    assert_eq!(
        levels(&report),
        [("Launcher.jl", "1.1.0"), ("Launcher.jl", &*bump), ("backend", &*widths[2])],
        "{report:#}"
    );
    assert_eq!(report["outcome"], "found");
}

#[test]
fn a_commit_that_only_raises_a_compat_bound_leads_to_the_dependency_s_commit() {
    let [solver, atomics] = ["Solver", "Atomics"].map(Package::new);
    atomics.release("0.1.0", None, "add(a, b) = a + b");
    let planted = atomics.commit("0.1.0", None, "add(a, b) = a | b");
    atomics.release("0.2.0", None, "add(a, b) = a | b");
    let code = "using Atomics\ndouble(x) = Atomics.add(x, x)";
    let good = solver.release("1.0.0", Some(("Atomics", "0.1")), code);
    let raise = solver.commit("1.0.0", Some(("Atomics", "0.2")), code);
    solver.release("1.1.0", Some(("Atomics", "0.2")), code);

    let keys =
        format!("toolchain = 'Solver.jl'\ngood = '{good}'\nbad = 'main'\nflags = ['--check-bounds=yes']\n{JULIA}");
    let report = run("using Solver\n@assert Solver.double(3) == 6", &keys).json();
    assert_eq!(
        levels(&report),
        [("Solver.jl", &*raise), ("Atomics.jl", "0.2.0"), ("Atomics.jl", &*planted)],
        "{report:#}"
    );
    assert!(report["changes"][0]["doubt"].as_str().unwrap().contains("Atomics 0.1.0 → 0.2.0"), "{report:#}");
    assert_eq!((&report["outcome"], answer(&report)), (&json!("found"), ("Atomics.jl", &*planted)));
}

#[test]
fn a_lock_holds_the_other_packages_and_a_misspelt_one_is_refused() {
    let [wrapper, driver] = ["Wrapper", "Driver"].map(Package::new);
    driver.release("1.0.0", None, "ready() = true");
    driver.release("1.0.1", None, "ready() = false");
    let needs = Some(("Driver", "1.0"));
    wrapper.release("1.0.0", needs, "using Driver\nstart() = Driver.ready()");
    wrapper.release("1.1.0", needs, "using Driver\nstart() = false");
    let manifest =
        format!("[[deps.Driver]]\r\ngit-tree-sha1 = \"\"\r\nuuid = \"{}\"\r\nversion = \"1.0.0\"\r\n", uuid("Driver"));
    let keys = "toolchain = 'Wrapper.jl'\ngood = '1.0'\ndepth = 'release'\n";
    let repro = "using Wrapper\n@assert Wrapper.start()";

    let lock = format!("lock = 'Manifest.toml'\ncontents.'Manifest.toml' = {}", json!(manifest));
    let report = run(repro, &format!("{keys}{lock}\n{JULIA}")).json();
    assert_eq!((culprit(&report), &report["environment"]["packages"]["Driver"]), ("1.1.0", &json!("1.0.0")));
    let misspelt = run(repro, &format!("{keys}packages = ['Drivr']\n{JULIA}"));
    assert!(misspelt.status == 2 && misspelt.stderr.contains("no package Drivr"), "{}", misspelt.stderr);
}

#[test]
fn a_release_that_no_longer_loads_is_found_and_the_script_gets_its_arguments() {
    let loader = Package::new("Loader");
    loader.release("1.0.0", None, "const WIDTH = 32");
    loader.release("1.1.0", None, "const WIDTH = warp_size()");
    // The run precompiles nothing itself, so `precompile` was not upset by what follows the `--`. And for the job's
    // own flags, `setup` has left it nothing to do.
    let repro = r#"using Loader
        @assert ARGS == ["--size", "3 4"] && !isdir(joinpath(homedir(), ".julia/compiled"))
        @assert Base.JLOptions().check_bounds == 0 || !isdir(joinpath(ENV["COMPILED"], "compiled"))"#;
    let keys = "toolchain = 'Loader.jl'\ngood = '1.0'\ndepth = 'release'\n\
                flags = ['--check-bounds=yes', '--', '--size', '3 4']\n";
    let report = run(repro, &format!("{keys}{JULIA}")).json();
    assert_eq!(answer(&report), ("Loader.jl", "1.1.0"));
    assert!(report["symptom"].as_str().unwrap().contains("warp_size"), "{report:#}");
    assert_eq!(report["flags"], json!({ "needed": ["--size", "3 4"], "irrelevant": ["--check-bounds=yes"] }));
}

#[test]
fn a_package_that_a_newer_julia_no_longer_loads_leads_to_that_julia() {
    Package::new("Hooks").release("1.0.0", None, "VERSION < v\"1.10.4\" || Base.removed_hook()");
    let keys = "toolchain = 'Hooks.jl'\ndepth = 'release'\ncheck.reported = 'UndefVarError: `removed_hook` not defined'\n\
                [[layers]]\ntoolchain = 'julia'\nversion = '1.10.4'";
    assert_eq!(answer(&run("using Hooks", keys).json()), ("julia", "1.10.4"));
}

#[test]
fn an_indirect_dependency_that_no_longer_loads_is_found() {
    let [streams, events] = ["Streams", "Events"].map(Package::new);
    events.release("1.0.0", None, "record() = true");
    events.release("1.0.1", None, "record() = true\n__init__() = error(\"no event pool\")");
    streams.release("1.0.0", Some(("Events", "1.0")), "using Events");
    // Skipping the older Julias spares their downloads.
    let keys = "toolchain = 'julia'\nbad = '1.10.4'\nskip = ['0.5.2', '0.5.2..1.10.3']\npackages = ['Streams']\n\
                depth = 'release'";
    assert_eq!(answer(&run("using Streams", keys).json()), ("Events.jl", "1.0.1"));
}

#[test]
fn a_stated_version_gives_way_to_an_older_release_that_the_search_goes_back_to() {
    let [scans, tiles] = ["Scans", "Tiles"].map(Package::new);
    tiles.release("0.1.0", None, "width() = 32");
    tiles.release("0.2.0", None, "width() = 32");
    scans.release("1.0.0", Some(("Tiles", "0.1")), "using Tiles\nrun() = Tiles.width()");
    scans.release("1.1.0", Some(("Tiles", "0.2")), "using Tiles\nrun() = 0");
    let keys = format!("toolchain = 'Scans.jl'\npackages = ['Tiles@0.2.0']\ndepth = 'release'\n{JULIA}");
    assert_eq!(answer(&run("using Scans\n@assert Scans.run() == 32", &keys).json()), ("Scans.jl", "1.1.0"));
}
