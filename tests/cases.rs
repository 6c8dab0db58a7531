//! The real regressions of `../shared/cases`, on real releases. The slow ones are ignored by default.

mod support;

use serde_json::{Value, json};
use support::service::Server;
use support::{Desk, culprit};

fn job(desk: &Desk, case: &str, good: &str, bad: &str, keys: &str) {
    let toolchain = case.split('-').next().unwrap();
    let repro = match toolchain {
        "julia" => "repro.jl",
        "nvrtc" => "kernel.cu",
        _ => "kernel.cl",
    };
    let repro = format!("{}/../shared/cases/{case}/{repro}", env!("CARGO_MANIFEST_DIR"));
    desk.write(
        "bisect.toml",
        format!(
            "toolchain = '{toolchain}'\ngood = '{good}'\nbad = '{bad}'\nrepro = '{repro}'\ndepth = 'release'\n{keys}"
        ),
    );
}

fn bisect(case: &str, good: &str, bad: &str, keys: &str) -> Value {
    let desk = Desk::new();
    job(&desk, case, good, bad, keys);
    desk.call(&["run", ".", "--json"]).json()
}

#[test]
fn nvrtc_constexpr_offsetof_past_releases_that_fail_otherwise() {
    assert_eq!(culprit(&bisect("nvrtc-constexpr-offsetof", "11.7", "13.0", "flags = ['-arch=sm_80']")), "12.4.99");
}

#[test]
fn nvrtc_atomicadd_float2() {
    assert_eq!(culprit(&bisect("nvrtc-atomicadd-float2", "11.8.89", "12.6.85", "flags = ['-arch=sm_90']")), "12.1.55");
}

#[test]
fn pocl_min_reduction_wrong_through_a_separate_worker() {
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let _worker = server.worker(&desk, "worker", &[]);
    job(&desk, "pocl-min-reduction-wrong", "3.1", "6.0", "");
    assert_eq!(
        culprit(&server.client(&desk, &server.token("user"), &["submit", ".", "--wait", "--json"]).json()),
        "5.0"
    );
}

#[test]
fn julia_cartesian_typeintersect() {
    assert_eq!(
        culprit(&bisect("julia-cartesian-typeintersect", "1.8.5", "1.9.2", "flags = ['--check-bounds=no']")),
        "1.9.1"
    );
}

#[test]
#[ignore = "it waits out several time-outs"]
fn pocl_guarded_barrier_hang() {
    let report = bisect("pocl-guarded-barrier-hang", "7.1", "3.1", "timeout = '20s'");
    assert_eq!((culprit(&report), &report["changes"][0]["kind"]), ("7.1", &json!("fix")));
}

#[test]
#[ignore = "it installs several more releases of Julia"]
fn julia_subarray_boundscheck() {
    assert_eq!(
        culprit(&bisect("julia-subarray-boundscheck", "1.0.1", "1.1.1", "flags = ['--check-bounds=yes']")),
        "1.1.1"
    );
}

#[test]
#[ignore = "it takes dozens of runs to be sure that nothing fails"]
fn julia_branching_reduce_cpu() {
    assert_eq!(
        bisect("julia-branching-reduce-cpu", "1.10", "1.12", "flags = ['--check-bounds=yes']")["outcome"],
        "not_reproduced"
    );
}
