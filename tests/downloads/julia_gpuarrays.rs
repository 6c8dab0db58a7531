//! The real GPUArrays, JLArrays and LLVM.jl, which one of conda-forge's packages happens to hold.

use std::fs;
use std::path::{Path, PathBuf};

use crate::julia_depot::{Package, depot, run, shell};
use crate::support::{answer, tools};

fn real_depot() -> PathBuf {
    let prefix = tools().join("pysr");
    let fetch = bisectrix_conda::ensure_tool(&prefix, &["pysr ==0.14.1"], &prefix);
    tokio::runtime::Runtime::new().unwrap().block_on(fetch).unwrap();
    prefix.join("share/pysr/depot")
}

fn project(folder: &Path) -> toml::Table {
    fs::read_to_string(folder.join("Project.toml")).unwrap().parse().unwrap()
}

/// Registers the files in `folder`, which are those of the package's last commit.
fn publish(package: &Package, folder: &Path) {
    let project = project(folder);
    package.publish(project["version"].as_str().unwrap(), None);
    if let Some(deps) = project.get("deps") {
        package.register("Deps.toml", &format!("[\"0-99\"]\n{}", deps.as_table().unwrap()));
    }
}

fn copy_real(real: &Path, name: &str) -> Package {
    let folder = fs::read_dir(real.join("packages").join(name)).unwrap().next().unwrap().unwrap().path();
    let package = Package::listed(&depot().join("registries/Local"), name, project(&folder)["uuid"].as_str().unwrap());
    shell(&package.repo.path, &format!("cp -R '{}/.' .; chmod -R u+w .; git add --force .", folder.display()));
    package.repo.commit("Release it", &[]);
    publish(&package, &folder);
    package
}

#[test]
fn a_planted_change_in_the_real_gpuarrays_is_found_with_jlarrays() {
    let real = real_depot();
    shell(&depot(), &format!("mkdir -p artifacts; cp -R '{}'/artifacts/*/ artifacts", real.display()));
    for name in ["Adapt", "CEnum", "JLLWrappers", "LLVM", "LLVMExtra_jll", "Preferences", "Reexport", "Requires"] {
        copy_real(&real, name);
    }
    let arrays = copy_real(&real, "GPUArrays");
    for name in ["GPUArraysCore", "JLArrays"] {
        let folder = arrays.repo.path.join("lib").join(name);
        publish(&arrays.part(name, project(&folder)["uuid"].as_str().unwrap(), &format!("lib/{name}")), &folder);
    }

    let good = arrays.repo.git(&["rev-parse", "HEAD"]);
    let file = "src/host/mapreduce.jl";
    let source = fs::read_to_string(arrays.repo.path.join(file)).unwrap();
    let neutral = "neutral_element(::typeof(Base.mul_prod), T) = ";
    let wrong = source.replace(&format!("{neutral}one(T)"), &format!("{neutral}zero(T)"));
    assert_ne!(source, wrong);
    let planted = arrays.repo.commit("Start products from zero", &[(file, &wrong)]);
    for number in 0..15 {
        arrays.repo.commit("Add a comment", &[(file, &format!("# Note {number}\n{wrong}"))]);
    }

    // The artifact of LLVM.jl that is there is for this Julia's LLVM.
    let keys = format!(
        "toolchain = 'GPUArrays.jl'\ngood = '{good}'\nbad = 'main'\npackages = ['JLArrays']\n\
         [[layers]]\ntoolchain = 'julia'\nversion = '1.9.4'"
    );
    let ran = run("using JLArrays\n@assert prod(JLArray([2, 3, 4])) == 24", &keys);
    let report = ran.json();
    assert!(ran.stderr.contains("from zero\n          It changes a line that the repro executes"), "{}", ran.stderr);
    assert_eq!(answer(&report), ("GPUArrays.jl", &*planted));
    assert_eq!(report["environment"]["packages"]["LLVM"], "5.2.0");
}
