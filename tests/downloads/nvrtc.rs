//! Real releases of NVRTC.

use crate::support::{Desk, culprit};

#[test]
fn the_readme_s_example_names_its_release_of_nvrtc() {
    let ran = Desk::new().call(&["run", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/nvrtc-offsetof"), "--json"]);
    assert_eq!(culprit(&ran.json()), "12.4.99");
    assert_eq!(ran.json()["symptom"], "compile fails with: expression must have a constant value");
}
