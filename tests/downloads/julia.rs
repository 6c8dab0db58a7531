//! Stacks of packages on real Julia, from a registry that the tests make.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{FEW_RUNS, Ran, Repo, answer, bisectrix, culprit};

const JULIA: &str = "[[layers]]\ntoolchain = 'julia'\nversion = '1.10'\n";

/// The tests share one depot and one home, so that Julia is installed once.
static BENCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let bench = Path::new(env!("CARGO_TARGET_TMPDIR")).join("julia");
    let _ = fs::remove_dir_all(bench.join("depot"));
    let registry = bench.join("depot/registries/Local");
    fs::create_dir_all(&registry).unwrap();
    let names = "Arrays Compiler Kernels Launcher Backend Solver Atomics Wrapper Driver Loader Hooks Streams Events \
                 Scans Tiles";
    let listed: String =
        names.split(' ').map(|name| format!("{} = {{ name = \"{name}\", path = \"{name}\" }}\n", uuid(name))).collect();
    fs::write(
        registry.join("Registry.toml"),
        format!("name = \"Local\"\nuuid = \"{}\"\n[packages]\n{listed}", uuid("Local")),
    )
    .unwrap();
    bench
});

fn uuid(name: &str) -> String {
    format!(
        "{:08x}-0000-4000-8000-000000000000",
        name.bytes().fold(1u32, |sum, byte| sum.wrapping_mul(31) + u32::from(byte))
    )
}

struct Package {
    name: &'static str,
    repo: Repo,
}

impl Package {
    fn new(name: &'static str) -> Self {
        let package = Package { name, repo: Repo::new(BENCH.join("depot/sources").join(name)) };
        let about =
            format!("name = \"{name}\"\nuuid = \"{}\"\nrepo = \"{}\"\n", uuid(name), package.repo.path.display());
        package.register("Package.toml", &about);
        package
    }

    fn register(&self, file: &str, text: &str) {
        let path = BENCH.join("depot/registries/Local").join(self.name).join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap_or_default() + text).unwrap();
    }

    /// `needs` is a package, and the one X.Y series of it that will do.
    fn commit(&self, version: &str, needs: Option<(&str, &str)>, code: &str) -> String {
        let name = self.name;
        let needs = needs.map(|(other, series)| {
            format!("[deps]\n{other} = \"{}\"\n[compat]\n{other} = \"~{series}\"\n", uuid(other))
        });
        let project = format!(
            "name = \"{name}\"\nuuid = \"{}\"\nversion = \"{version}\"\n{}",
            uuid(name),
            needs.unwrap_or_default()
        );
        let source = format!("module {name}\n{code}\nend\n");
        self.repo
            .commit(&format!("Work on {name}"), &[("Project.toml", &project), (&format!("src/{name}.jl"), &source)])
    }

    /// It is left untagged, as many packages are, and so must be found by its tree.
    fn release(&self, version: &str, needs: Option<(&str, &str)>, code: &str) -> String {
        let commit = self.commit(version, needs, code);
        let tree = self.repo.git(&["rev-parse", "HEAD^{tree}"]);
        self.register("Versions.toml", &format!("[\"{version}\"]\ngit-tree-sha1 = \"{tree}\"\n\n"));
        if let Some((other, series)) = needs {
            self.register("Deps.toml", &format!("[\"{version}\"]\n{other} = \"{}\"\n\n", uuid(other)));
            self.register("Compat.toml", &format!("[\"{version}\"]\n{other} = \"{series}\"\n\n"));
        }
        commit
    }
}

fn run(repro: &str, keys: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("repro.jl"), repro).unwrap();
    fs::write(folder.path().join("bisect.toml"), format!("repro = 'repro.jl'\n{FEW_RUNS}\n{keys}")).unwrap();
    let depot = BENCH.join("depot").display().to_string();
    let stack = ["--mount", &depot, "--env", &format!("JULIA_DEPOT_PATH={depot}"), "--env", "JULIA_PKG_SERVER="];
    bisectrix(&BENCH.join("home")).args(["run", "--json"]).arg(folder.path()).args(stack).output().unwrap().into()
}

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
    let (launcher, backend) = (Package::new("Launcher"), Repo::new(BENCH.join("depot/sources/backend")));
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
    // The run precompiles nothing itself, so `precompile` had the flag before the `--`, and was not upset by the rest.
    let repro =
        "using Loader\n@assert ARGS == [\"--size\", \"3 4\"] && !isdir(joinpath(homedir(), \".julia/compiled\"))";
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
