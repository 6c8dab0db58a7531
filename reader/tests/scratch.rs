use bisectrix_reader::*;
#[test]
fn scratch() {
    let r = std::fs::read_to_string("/work/shared/cases/julia-cartesian-typeintersect/repro.jl").unwrap();
    let ind: String = r.lines().map(|l| format!("    {l}\n")).collect();
    let mut all = vec![];
    for b in [format!("```julia\n{r}```\n"), format!("```\n{r}```\n"), ind, r.clone()] {
        all.push((format!("# InvalidIRError from CartesianIndex on 1.9\n\nThis is fine on 1.8.5, fails on 1.9.1 with `--check-bounds=no`. I first saw it with CUDA.jl.\n\n{b}\nThe error:\n```\nERROR: LoadError: InvalidIRError: compiling kernel resulted in invalid LLVM IR\nReason: unsupported dynamic function invocation\n```"), r.clone()));
    }
    for (p, t) in [
        ("nvrtc-atomicadd-float2/kernel.cu", "nvrtc 12.3 is ok, 12.4 errors"),
        ("nvrtc-constexpr-offsetof/kernel.cu", "Good: 12.3.107\nBad: 12.4.99 (NVRTC)"),
        ("pocl-guarded-barrier-hang/kernel.cl", "Hangs with PoCL 5.0, 4.0 was fine"),
        ("pocl-min-reduction-wrong/kernel.cl", "pocl 3.1 -> 4.0"),
        ("julia-subarray-boundscheck/repro.jl", "Last good 1.10, first bad 1.11"),
        ("julia-branching-reduce-cpu/repro.jl", "Works in 1.11, not in 1.12.\n\nFlags: --check-bounds=yes"),
    ] {
        let r = std::fs::read_to_string(format!("/work/shared/cases/{p}")).unwrap();
        all.push((format!("{t}\n\n```\n{r}```\n"), r));
    }
    for (t, r) in all {
        let g = read(&Thread::from_file(&t), &["julia", "nvrtc", "pocl"], Some("acme/kernels"));
        let mut j = g.job.clone();
        let c = j.remove("contents");
        println!(
            "{} {} {:?}",
            c.is_some_and(|c| c.as_object().unwrap().values().any(|v| v == &r)),
            serde_json::json!(j),
            g.question().map(|q| q.text)
        );
    }
    for f in [
        "only-bad-version-wgsl",
        "unfenced-repl",
        "terse-with-follow-ups",
        "julia-repl-pkg-versioninfo",
        "shell-transcript-hang",
    ] {
        println!(
            "{}",
            serde_json::json!(
                read(&Thread::from_file(&std::fs::read_to_string(format!("tests/reports/{f}.md")).unwrap()), &[], None)
                    .job
            )
        );
    }
    for t in std::fs::read_to_string("/tmp/reader-more.txt").unwrap().split("=====") {
        let g = read(&Thread::from_file(t.trim_start()), &["julia", "nvrtc", "pocl"], None);
        println!("> {} {:?}", serde_json::json!(g.job), g.question().map(|q| q.text));
    }
    panic!();
}
