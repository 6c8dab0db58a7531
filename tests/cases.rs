//! The real regressions of `../shared/cases`, on real releases, and GitHub's own payloads. The slow ones are ignored by default.

mod support;

use serde_json::{Value, json};
use support::conversation::deliver;
use support::github::FakeGithub;
use support::service::Server;
use support::{Desk, FEW_RUNS, JULIA_FROM_CONDA, answer, changes, culprit, wait_for};

const SHARED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared");

fn job(desk: &Desk, case: &str, good: &str, bad: &str, keys: &str) {
    let toolchain = case.split('-').next().unwrap();
    let repro = match toolchain {
        "julia" => "repro.jl",
        "nvrtc" => "kernel.cu",
        _ => "kernel.cl",
    };
    let repro = format!("{SHARED}/cases/{case}/{repro}");
    let good = if good.is_empty() { String::new() } else { format!("good = '{good}'") };
    desk.write(
        "bisect.toml",
        format!("toolchain = '{toolchain}'\n{good}\nbad = '{bad}'\nrepro = '{repro}'\ndepth = 'release'\n{keys}"),
    );
}

fn bisect(case: &str, good: &str, bad: &str, keys: &str) -> Value {
    let desk = Desk::new();
    job(&desk, case, good, bad, keys);
    desk.call(&["run", ".", "--json", JULIA_FROM_CONDA]).json()
}

#[test]
fn nvrtc_constexpr_offsetof_past_releases_that_fail_otherwise() {
    assert_eq!(culprit(&bisect("nvrtc-constexpr-offsetof", "11.7", "13.0", "flags = ['-arch=sm_80']")), "12.4.99");
}

#[test]
fn nvrtc_atomicadd_float2() {
    assert_eq!(culprit(&bisect("nvrtc-atomicadd-float2", "11.8.89", "12.6.85", "flags = ['-arch=sm_90']")), "12.1.55");
}

/// For a case that comes with its own job file.
fn as_it_is(case: &str) -> Value {
    Desk::new().call(&["run", &format!("{SHARED}/cases/{case}"), "--json"]).json()
}

#[test]
fn nvptx_ldg_i1_crash_whose_top_frame_is_a_wild_jump() {
    let (desk, case) = (Desk::new(), format!("{SHARED}/cases/nvptx-ldg-i1-crash"));
    let read = |file| std::fs::read_to_string(format!("{case}/{file}")).unwrap();
    let function = |n| format!("define i32 @f{n}(i32 %x) {{\n  %y = mul i32 %x, {n}\n  ret i32 %y\n}}\n\n");
    desk.write("kernel.ll", read("kernel.ll") + &(0..100).map(function).collect::<String>());
    desk.write("bisect.toml", read("bisect.toml"));
    let report = desk.call(&["run", ".", "--json", "--explain=pass,reduce"]).json();
    // It is the first 17 of `llvm-tools`.
    assert_eq!((culprit(&report), pass(&report)), ("17.0.3", Some("NVPTX DAG->DAG Pattern Instruction Selection")));
    let diagnosis = &report["diagnosis"];
    assert!(diagnosis["reduced"]["text"].as_str().unwrap().lines().count() < 20, "{diagnosis:#}");
    assert_eq!(diagnosis["command"], "llc -mcpu=sm_80 kernel.ll");
    let markdown = desk.call(&["run", ".", "--markdown", "--explain=pass"]).stdout;
    assert!(markdown.contains("/llvm-project/compare/llvmorg-16.0.6...llvmorg-17.0.3>"), "{markdown}");
}

fn pass(report: &Value) -> Option<&str> {
    report["diagnosis"]["pass"]["name"].as_str()
}

#[test]
fn wrong_and_worse_code_lead_to_their_passes_or_rightly_to_none() {
    let desk = Desk::new();
    let cases = [
        ("amdgpu-dot4-swallows-xor", "17.0.6", "18.1.4", Some("AMDGPU DAG->DAG Pattern Instruction Selection")),
        ("amdgpu-late-repacks-bytes", "18.1.8", "19.1.0", Some("AMDGPU IR late optimizations")),
        ("nvptx-misaligned-v16i8", "17.0.6", "18.1.4", None),
    ];
    for (case, good, bad, guilty) in cases {
        let case = format!("{SHARED}/cases/{case}");
        let report = desk.call(&["run", &case, "--good", good, "--bad", bad, "--find=cause", "--json"]).json();
        assert_eq!((culprit(&report), pass(&report)), (bad, guilty), "{report:#}");
    }
}

#[test]
#[ignore = "it installs several releases of clang"]
fn amdgpu_slp_loses_dot4_whose_harm_shows_only_in_a_later_pass() {
    assert_eq!(pass(&as_it_is("amdgpu-slp-loses-dot4")), Some("SLPVectorizerPass"));
}

#[test]
#[ignore = "it installs many releases of LLVM"]
fn nvptx_code_changes_often() {
    let report = as_it_is("nvptx-code-changes-often");
    let steps = &report["behaviours"].as_array().unwrap()[1..];
    assert_eq!(report["outcome"], "narrowed");
    assert!(steps.len() > 1 && steps.iter().all(|step| step["difference"].is_string()), "{report:#}");
}

#[test]
#[ignore = "it installs several releases of LLVM"]
fn amdgpu_dot4_swallows_xor() {
    let report = as_it_is("amdgpu-dot4-swallows-xor");
    assert_eq!(culprit(&report), "18.1.4");
    assert!(report["flags"]["needed"].as_array().unwrap().contains(&json!("-mcpu=gfx906")), "{report:#}");
}

#[test]
fn amdgpu_registers_as_a_job_a_lit_test_and_a_report() {
    let (desk, case) = (Desk::new(), format!("{SHARED}/cases/amdgpu-registers"));
    let run = |file: &str, options: &[&str]| {
        let file = format!("{case}/{file}");
        desk.call(&[&["run", &file, "--depth=release", "--json"], options].concat()).json()
    };
    for report in [run("bisect.toml", &[]), run("lit.ll", &["-t", "llvm", "--good", "21.1.8", "--bad", "22.1.2"])] {
        assert_eq!((culprit(&report), pass(&report)), ("22.1.0", Some("amdgpu-promote-alloca")));
        assert_eq!(report["diagnosis"]["code"]["statistics"][0], json!({ "name": "registers", "good": 3, "bad": 34 }));
    }
    assert_eq!(culprit(&run("issue.md", &[])), "22.1.0");
}

#[test]
fn pocl_min_reduction_wrong_through_a_separate_worker() {
    let desk = Desk::new();
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &[]);
    let _worker = server.worker(&desk, "worker", &[]);
    job(&desk, "pocl-min-reduction-wrong", "3.1", "6.0", &format!("find = 'all'\n{FEW_RUNS}"));
    let report = server.client(&desk, &server.token("user"), &["submit", ".", "--wait", "--json"]).json();
    assert_eq!(changes(&report), [("regression", "5.0"), ("fix", "7.1")]);
    assert!(report["diagnosis"]["code"]["diff"].as_str().unwrap().contains("\n+"), "{report:#}");
    let is_llvm = |package: &&Value| package["name"] == "libllvm";
    let llvm = report["changes"][0]["also_changed"].as_array().unwrap().iter().find(is_llvm).unwrap();
    assert_eq!(["before", "after"].map(|side| &llvm[side].as_str().unwrap()[..3]), ["14.", "15."]);
}

#[test]
#[ignore = "it installs eight releases of Julia"]
fn julia_cartesian_typeintersect_with_no_good_version_and_too_many_flags() {
    let keys = "find = 'all'\nflags = ['--check-bounds=no', '-O2', '--startup-file=no']";
    let report = bisect("julia-cartesian-typeintersect", "", "1.9.1", keys);
    assert_eq!(changes(&report), [("regression", "1.9.1"), ("fix", "1.10.0")]);
    assert_eq!(report["flags"], json!({ "needed": ["--check-bounds=no"], "irrelevant": ["-O2", "--startup-file=no"] }));
    assert!(report["stats"]["builds"].as_u64().unwrap() <= 10, "{report:#}");
}

#[test]
fn julia_cartesian_typeintersect_from_an_issue_as_it_was_written() {
    let (desk, github) = (Desk::new(), FakeGithub::start());
    let server = Server::start(&desk.path("service"), &[], &github.env());
    let repro = std::fs::read_to_string(format!("{SHARED}/cases/julia-cartesian-typeintersect/repro.jl")).unwrap();
    let body = format!(
        "Hit this after updating. It is fine on 1.8.5, fails on 1.9.1 with --check-bounds=no.\r\n\r\n```julia\n{repro}```\n"
    );
    let command = github.comment(
        "gpu-org/kernels#581",
        ("Invalid IR from a CartesianIndex of mixed integers", &body),
        "writer",
        &format!("/bisect {FEW_RUNS} explain=none"),
    );
    assert_eq!(deliver(&server, "issue_comment", &command), 202);
    let comments = || github.comments_on("gpu-org/kernels#581");
    assert!(wait_for("the first reply", || comments().first().cloned()).starts_with("**Bisecting `julia`"));
    // Each step gets its own patience, since installing Julia is slow.
    while server.job(1)["state"] != "finished" {
        let step = server.tasks(1).len();
        server.job_when(1, |job| job["state"] == "finished" || server.tasks(1).len() > step);
    }
    let answer = wait_for("the answer", || comments().get(1).cloned());
    assert!(answer.starts_with("**First bad release of `julia`: `1.9.1`**"), "{answer}");
}

#[test]
fn julia_cartesian_typeintersect_from_a_report_of_a_package_with_no_good_version() {
    let desk = Desk::new();
    let repro = std::fs::read_to_string(format!("{SHARED}/cases/julia-cartesian-typeintersect/repro.jl")).unwrap();
    let text = format!(
        "# Invalid IR with AMDGPU.jl 0.8.4\nI am on Julia 1.9.1, started with `--check-bounds=no`.\n```julia\n{repro}```"
    );
    desk.write("issue.md", text);
    let report = desk.call(&["run", "issue.md", "--depth=release", "--json", JULIA_FROM_CONDA]).json();
    assert_eq!(answer(&report), ("julia", "1.9.1"));
    assert!(report["diagnosis"]["code"]["diff"].as_str().unwrap().contains("@ijl_invoke("), "{report:#}");
}

#[test]
fn every_payload_that_github_gives_as_an_example_is_accepted() {
    let (desk, github) = (Desk::new(), FakeGithub::start());
    let env = [&github.env()[..], &[("BISECTRIX_GITHUB_ALLOW", "Codertocat, octo-org")]].concat();
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &env);
    let files = std::fs::read_dir(format!("{SHARED}/github/payloads")).unwrap().flatten().map(|file| file.path());
    let mut stored = Vec::new();
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "json")) {
        let name = file.file_name().unwrap().to_str().unwrap().to_owned();
        let mut payload: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let event = name.split('.').next().unwrap();
        assert!([200, 202].contains(&deliver(&server, event, &payload)), "{name}");
        payload["comment"]["body"] = json!("/bisect");
        stored.extend((deliver(&server, event, &payload) == 202).then_some(name));
    }
    stored.sort();
    assert_eq!(stored, ["issue_comment.created.json", "issues.transferred.json"]);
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
