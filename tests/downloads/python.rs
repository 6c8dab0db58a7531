//! Python packages as toolchains, on real Python and with real packages.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::python_index::{make_wheel, serve_index};
use crate::support::{Desk, FEW_RUNS, answer, culprit};

fn bisect(desk: &Desk, repro: &str, keys: &str) -> Value {
    desk.write("repro.py", repro);
    desk.write("bisect.toml", format!("repro = 'repro.py'\n{FEW_RUNS}\n{keys}"));
    desk.call(&["run", ".", "--json"]).json()
}

#[test]
fn a_package_is_bisected_past_another_s_pin_of_it() {
    // This release of requests asks for idna below 3, which still had `unichr` for Python 2.
    let repro = "import idna.core, requests\nidna.core.unichr";
    let keys = "toolchain = 'pypi:idna'\ngood = '2.9'\nbad = '3.1'\ndepth = 'release'\npackages = ['requests@2.25.1']";
    let report = bisect(&Desk::new(), repro, keys);
    let packages = &report["environment"]["packages"];
    assert_eq!((culprit(&report), &packages["requests"], &packages["idna"]), ("3.0", &json!("2.25.1"), &json!("3.0")));
}

#[test]
fn packages_are_installed_on_a_python_as_old_as_3_6() {
    let keys = "toolchain = 'pypi:idna'\ngood = '2.10'\nbad = '3.0'\ndepth = 'release'\n\
                layers = [{ toolchain = 'python', version = '3.6' }]";
    assert_eq!(culprit(&bisect(&Desk::new(), "import idna.core\nidna.core.unichr", keys)), "3.0");
}

#[test]
fn a_package_s_commits_are_built_for_the_python_that_is_held() {
    let desk = Desk::new();
    let project =
        "[project]\nname = 'tiles'\nversion = '1.0'\ndependencies = ['six']\n[tool.setuptools]\npy-modules = ['tiles']";
    let commits = ["16", "15", "14 + 1"].map(|size| {
        desk.repo.commit(
            "Set the tile's size",
            &[("pyproject.toml", project), ("tiles.py", &format!("import six\nSIZE = {size}"))],
        )
    });
    desk.write("requirements.txt", "\u{feff}# frozen\r\nsix==1.15.0\r\n");
    let keys = format!(
        "good = '{}'\nlock = 'requirements.txt'\ntoolchain = {{ extends = 'pypi:tiles', git = 'kernelc' }}\n\
         [[layers]]\ntoolchain = 'python'\nversion = '3.11'",
        commits[0]
    );
    let report = bisect(&desk, "import sys, tiles\nassert sys.version_info[:2] == (3, 11) and tiles.SIZE == 16", &keys);
    assert_eq!(
        (answer(&report), &report["environment"]["packages"]["six"]),
        (("pypi:tiles", &*commits[1]), &json!("1.15.0"))
    );
}

#[test]
fn a_package_s_coverage_needs_no_build_and_survives_a_crash() {
    let desk = Desk::new();
    let project = "[project]\nname = 'tiles'\nversion = '1.0'\n[tool.setuptools]\npy-modules = ['tiles']\npackage-dir = { '' = 'src' }";
    let mut bodies = vec!["return 0".to_owned(); 17];
    let commit = |number: usize| {
        bodies[number] = if number == 5 { "os.abort()".into() } else { format!("return {number} + 1") };
        let functions = bodies.iter().enumerate().map(|(at, body)| format!("def f{at}():\n    {body}\n\n\n\n"));
        let module = format!("import os\n{}", functions.collect::<String>());
        desk.repo.commit(&format!("Change {number}"), &[("pyproject.toml", project), ("src/tiles.py", &module)])
    };
    let commits: Vec<String> = (0..17).map(commit).collect();
    let keys = format!("good = '{}'\ntoolchain = {{ extends = 'pypi:tiles', git = 'kernelc' }}", commits[0]);
    let report = bisect(&desk, "import tiles\ntiles.f5()", &keys);
    // The others are Python itself and the two ends.
    assert_eq!((answer(&report), &report["stats"]["builds"]), (("pypi:tiles", &*commits[5]), &json!(3 + 2)));
}

#[test]
fn an_import_error_under_pytest_is_searched_back_to_the_package_that_brings_it() {
    let desk = Desk::new();
    // This release of Jinja imports a function that MarkupSafe 2.1 dropped.
    desk.write("requirements.txt", "jinja2==2.11.3");
    let repro = "def test_render():\n    import jinja2\n\ndef test_other():\n    assert False";
    // Skipping the older Pythons spares their downloads.
    let keys = "toolchain = 'python'\nbad = '3.11.0'\nskip = ['1.0.1', '1.0.1..3.10']\ndepth = 'release'\n\
                lock = 'requirements.txt'\npackages = ['markupsafe@2.1.0', 'pytest']\n\
                flags = ['-m', 'pytest', '--', '-k', 'render']";
    let report = bisect(&desk, repro, keys);
    assert_eq!(answer(&report), ("pypi:markupsafe", "2.1.0"));
    assert!(report["symptom"].as_str().unwrap().contains("soft_unicode"), "{report:#}");
    assert_eq!(report["flags"]["needed"], json!(["-m", "pytest", "-k", "render"]));
}

#[test]
fn a_private_index_with_variants_is_searched_on_the_python_that_its_wheels_are_for() {
    let desk = Desk::new();
    let tag = format!("cp311-cp311-linux_{}", std::env::consts::ARCH);
    let versions = [("2.0+cu118", 1), ("2.0+cu121", 2), ("2.1+cu118", 2), ("2.1", 1), ("2.2rc1+cu118", 2)];
    for (version, size) in versions {
        make_wheel(&desk.path("index"), "toy", version, &tag, &format!("SIZE = {size}"));
    }
    let index = serve_index(desk.path("index"), &["2.1+cu118"]);
    desk.write("repro.py", "import toy\nassert toy.SIZE == 1");
    let run = |index: &str| {
        let (index, ends) = (format!("--env=PIP_INDEX_URL={index}"), ["--good=2.0+cu118", "--bad=2.2rc1+cu118"]);
        desk.call(&[&["run", "-t", "pypi:toy", "repro.py", "--json", "--depth=release", &index], &ends[..]].concat())
    };
    let report = run(&index).json();
    assert_eq!(culprit(&report), "2.1+cu118");
    let logs = desk.logs();
    let pythons: BTreeSet<&str> =
        logs.lines().filter_map(|line| line.strip_prefix("--- python 3.")?.get(..2)).collect();
    assert_eq!(pythons, ["11"].into());
    assert!(!format!("{report}{logs}").contains("secret"), "{logs}");

    let refused = run(&index.replace("secret", "guessed"));
    assert!(refused.stderr.contains("401") && !desk.logs().contains("guessed"), "{}", refused.stderr);
}
