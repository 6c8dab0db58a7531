//! Releases of conda-forge that come in builds for different machines.

use bisectrix_conda::{Conda, Target};

use crate::support::{Desk, FEW_RUNS, culprit};

#[tokio::test]
async fn a_release_has_its_cuda_build_only_where_a_driver_is_assumed() {
    let folder = tempfile::tempdir().unwrap();
    let conda = Conda::new(folder.path());
    for (cuda, expected) in [(None, "cpu"), (Some("12.9".to_owned()), "cuda12")] {
        let target = Target { cuda, ..Target::default() };
        let solution = conda.solve(&["libxgboost ==3.2.0".into()], &target).await.unwrap().unwrap();
        let (.., build) = solution.packages().find(|(name, ..)| *name == "libxgboost").unwrap();
        assert!(build.starts_with(expected), "{build}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_release_that_needs_a_newer_processor_is_installed_for_the_worker_s_own() {
    let desk = Desk::new();
    let toolchain = "conda = '_x86_64-microarch-level'\nrun = 'ls $PREFIX/conda-meta/*level-1-*'";
    desk.write("bisect.toml", format!("good = '1'\nbad = '2'\n{FEW_RUNS}\n[toolchain]\n{toolchain}"));
    assert_eq!(culprit(&desk.call(&["run", ".", "--json"]).json()), "2");
}
