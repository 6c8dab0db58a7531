//! Histories in the shapes that JuliaGPU's packages have.

use std::fs;

use crate::julia_depot::{JULIA, Package, depot, run, shell, start_registry, uuid};
use crate::support::answer;

#[test]
fn a_commit_brings_the_sub_package_in_its_repository() {
    let top = Package::new("Top");
    let core = top.part("TopCore", &uuid("TopCore"), "TopCore");
    let commit = |series: &str, code: &str| {
        core.write(&format!("{series}.0"), None, code);
        top.commit(&format!("{series}.0"), Some(("TopCore", series)), "using TopCore\ntotal(x) = TopCore.total(x)")
    };
    let publish = |series: &str| {
        core.publish(&format!("{series}.0"), None);
        top.publish(&format!("{series}.0"), Some(("TopCore", series)));
    };
    let good = commit("6.0", "total(x) = sum(x)");
    publish("6.0");
    // It also moves to a version that no registry has, which must not count as another package that changed.
    let planted = commit("6.1", "total(x) = sum(x[2:end])");
    let bad = commit("6.1", "total(xs) = sum(xs[2:end])");

    let keys = format!("toolchain = 'Top.jl'\ngood = '{good}'\nbad = '{bad}'\n{JULIA}");
    assert_eq!(answer(&run("using Top\n@assert Top.total([1, 2, 3]) == 6", &keys).json()), ("Top.jl", &*planted));
}

#[test]
fn an_import_of_an_indirect_dependency_blames_no_release() {
    let [gpu, abstractions] = ["Gpu", "Abstractions"].map(Package::new);
    abstractions.release("1.0.0", None, "one() = 1");
    for version in ["1.0.0", "1.1.0"] {
        gpu.release(version, Some(("Abstractions", "1.0")), "using Abstractions\ntwo() = 2");
    }
    let (repro, keys) = ("using Gpu, Abstractions", "toolchain = 'Gpu.jl'\ndepth = 'release'");
    // This build of Julia also has to be told where the certificates are.
    let julia = JULIA.replace("1.10", "1.10.1");
    let report = |ends: &str| run(repro, &format!("{keys}\n{ends}\n{julia}")).json();
    assert_eq!(report("good = '1.0.0'\nbad = '1.1.0'")["outcome"], "not_reproduced");

    // Nor is the one that stops needing it. That bad end has no other package to hold the rest to.
    gpu.release("1.2.0", None, "two() = 2");
    assert_eq!(report("test = '1.1.0'\nbad = '1.2.0'")["tested"]["verdict"], "bad");
}

#[test]
fn a_layer_gets_the_release_of_its_dependent_that_was_made_for_it() {
    let [lowering, target] = ["Lowering", "Target"].map(Package::new);
    lowering.release("0.26.0", None, "lower(x) = x");
    lowering.release("0.26.1", None, "lower(x) = x + 1");
    lowering.release("1.0.0", None, "lower_all(x) = x");
    target.release("5.0.0", Some(("Lowering", "0.26")), "import Lowering\nconst go = Lowering.lower");
    target.release("6.0.0", Some(("Lowering", "1.0")), "import Lowering\nconst go = Lowering.lower_all");
    let keys = "toolchain = 'Lowering.jl'\ngood = '0.26.0'\nbad = '0.26.1'\ndepth = 'release'\npackages = ['Target']";
    let report = run("using Target\n@assert Target.go(1) == 1", &format!("{keys}\n{JULIA}")).json();
    assert_eq!(answer(&report), ("Lowering.jl", "0.26.1"));
}

#[test]
fn a_dependent_is_not_taken_back_to_before_it_used_the_layer() {
    let [codegen, device] = ["Codegen", "Device"].map(Package::new);
    codegen.release("1.0.0", None, "lower(x) = x");
    codegen.release("2.0.0", None, "lower(x) = x + 1");
    device.release("1.0.0", None, "go(x) = x");
    device.release("2.0.0", Some(("Codegen", "1.0")), "import Codegen\nconst go = Codegen.lower");
    let keys = format!("toolchain = 'Codegen.jl'\ngood = '1.0.0'\ndepth = 'release'\npackages = ['Device']\n{JULIA}");
    assert_eq!(answer(&run("using Device\n@assert Device.go(1) == 1", &keys).json()), ("Codegen.jl", "2.0.0"));
}

#[test]
fn a_yanked_build_of_a_jll_is_found_in_a_packed_registry() {
    let registry = depot().join("Packed");
    start_registry(&registry);
    let jll = Package::listed(&registry, "Neo_jll", &uuid("Neo_jll"));
    jll.release("24.1.0+0", None, "units() = 1");
    jll.release("24.1.0+1", None, "units() = 2");
    jll.yank_last();
    jll.release("24.1.0+2", None, "units() = 1 + 1");
    let about = format!("git-tree-sha1 = \"{:040}\"\nuuid = \"{}\"\npath = \"Packed.tar.gz\"\n", 0, uuid("Packed"));
    fs::write(depot().join("Packed.toml"), about).unwrap();
    shell(&registry, "tar -czf ../registries/Packed.tar.gz *; mv ../Packed.toml ../registries");

    let keys = format!("toolchain = 'Neo_jll.jl'\ngood = '24.1.0+0'\ndepth = 'release'\n{JULIA}");
    let report = run("using Neo_jll\n@assert Neo_jll.units() == 1", &keys).json();
    assert_eq!(answer(&report), ("Neo_jll.jl", "24.1.0+1"));
}
