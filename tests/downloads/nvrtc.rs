//! Real releases of NVRTC.

use crate::support::{Desk, FEW_RUNS, culprit};

#[test]
fn the_readme_s_example_names_its_release_of_nvrtc() {
    let ran = Desk::new().call(&["run", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/nvrtc-offsetof"), "--json"]);
    assert_eq!(culprit(&ran.json()), "12.4.99");
    assert_eq!(ran.json()["symptom"], "compile fails with: expression must have a constant value");
}

#[test]
fn ptx_is_seen_by_a_check_that_is_about_it_and_by_nothing_else() {
    let desk = Desk::new();
    let bisect = |kernel: &str, check: &str| {
        desk.write("kernel.cu", kernel);
        let ends = "good = '12.3.107'\nbad = '12.4.99'\ndepth = 'release'";
        desk.write("bisect.toml", format!("toolchain = 'nvrtc'\nrepro = 'kernel.cu'\n{ends}\n{FEW_RUNS}\n{check}"));
        desk.call(&["run", ".", "--json"]).json()
    };
    let kernel = "__global__ void scale(float *x) { *x *= __CUDACC_VER_MINOR__; }\n";
    assert_eq!(bisect(kernel, "")["outcome"], "not_reproduced");
    assert_eq!(culprit(&bisect(kernel, "check.fails_with = '0f40800000'")), "12.4.99");
    // The good end's PTX has the word too, as the kernel's name.
    let refused = format!("{kernel}static_assert(__CUDACC_VER_MINOR__ < 4, \"scale\");\n");
    assert_eq!(culprit(&bisect(&refused, "check.fails_with = 'scale'")), "12.4.99");
}
