//! Releases of conda-forge that come in builds for different machines.

use bisectrix_conda::{Conda, Target};

use crate::support::{Desk, FEW_RUNS, culprit};

#[tokio::test]
async fn a_release_has_its_cuda_build_only_where_a_driver_is_assumed() {
    let folder = tempfile::tempdir().unwrap();
    let conda = Conda::new(folder.path());
    // Which build wins where both would do depends on the channel's build numbers, so the CUDA one is named.
    for (cuda, is_installable) in [(None, false), (Some("12.9".to_owned()), true)] {
        let target = Target { cuda, ..Target::default() };
        let solved = conda.solve(&["libxgboost 3.2.0 cuda12*".into()], &target).await.unwrap();
        assert_eq!(solved.is_ok(), is_installable);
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
