//! What counts as the symptom. Each case gives the two ends' output, and a third for the revision between them.

mod simulator;

use std::sync::Arc;

use bisectrix_engine::report::{Outcome, Verdict};
use bisectrix_engine::task::{Exit, Phase, Step};
use rand::Rng;
use simulator::{World, job, line, ran};

use Verdict::{Bad, Good, Other, Unbuildable};

/// `{n}` in an output is a new random number in each run, and `{w}` a new word.
#[track_caller]
fn check(keys: &str, good: &Step, bad: &Step, cases: &[(Step, Verdict)]) -> String {
    let mut symptom = String::new();
    for (middle, verdict) in cases {
        let world = World::new(job(keys), Arc::new(line(2)), |index, _, rng| {
            let step = [good, middle, bad][index as usize];
            let mut fill = |text: &str| {
                let word: String = (0..6).map(|_| rng.random_range('g'..='z')).collect();
                text.replace("{n}", &rng.random_range(1000..99_999).to_string()).replace("{w}", &word)
            };
            Step { stdout: fill(&step.stdout), stderr: fill(&step.stderr), ..step.clone() }
        });
        let report = world.bisect(0).report;
        let verdicts: Vec<Verdict> = report.trials.iter().map(|trial| trial.verdict).collect();
        assert_eq!(verdicts, [Good, *verdict, Bad], "{middle:?} under {:?}", report.symptom);
        symptom = report.symptom.unwrap();
    }
    symptom
}

fn prints(stdout: &str) -> Step {
    ran(Exit::SUCCESS, stdout, "")
}

fn error(stderr: &str) -> Step {
    ran(Exit::Code(1), "", stderr)
}

fn compile_error(stderr: &str) -> Step {
    Step { phase: Phase::Compile, ..error(stderr) }
}

#[test]
fn a_compile_error_is_known_by_its_words() {
    let bad = compile_error(
        "k.cu(7): error: expression must have a constant value\n  int error = f();\n      ^\n1 error detected in \"k.cu\".",
    );
    let symptom = check(
        "",
        &prints(""),
        &bad,
        &[
            (compile_error("k.cu(9): error #28: expression must have constant value"), Bad),
            (Step { exit: Exit::Code(6), ..bad.clone() }, Bad),
            (compile_error("k.cu(7): error: identifier \"size_t\" is undefined\n1 error detected in \"k.cu\"."), Other),
            (compile_error("k.cu(7): error: expression must have a pointer value"), Other),
            (Step { phase: Phase::Run, ..bad.clone() }, Other),
            (prints("k.cu(7): warning: unused"), Good),
        ],
    );
    assert_eq!(symptom, "compile fails with: expression must have a constant value");
}

#[test]
fn a_failure_survives_renaming_and_is_not_confused_with_its_neighbour() {
    let trace = |reason: &str| {
        error(&format!(
            "ERROR: LoadError: InvalidIRError: compiling kernel #{{n}}\nReason: {reason}\nStacktrace:\n [1] error(::String) at ./error.jl:{{n}}"
        ))
    };
    check(
        "",
        &ran(Exit::SUCCESS, "OK", "Error: no such cache"),
        &trace("unsupported call to ijl_gc_pool_alloc at 0x7f00{n}"),
        &[
            (trace("unsupported call to jl_gc_pool_alloc at 0x55aa{n}"), Bad),
            (trace("unsupported call to jl_box_int64 at 0x55aa{n}"), Other),
            (error("ERROR: unknown option `--check-bounds`"), Other),
            (ran(Exit::SUCCESS, "OK", "Error: no such cache"), Good),
        ],
    );
}

#[test]
fn a_crash_is_known_by_its_signal_and_a_hang_by_its_time_out() {
    let ends = |exit| ran(exit, "step {n}\n", "");
    let symptom = check(
        "",
        &prints(""),
        &ends(Exit::Code(139)),
        &[
            (ran(Exit::Signal(11), "", "Segmentation fault"), Bad),
            (ends(Exit::Signal(6)), Other),
            (ends(Exit::TimedOut), Other),
            (ends(Exit::Code(125)), Unbuildable),
            (Step { phase: Phase::Smoke, ..ends(Exit::Code(139)) }, Unbuildable),
        ],
    );
    assert_eq!(symptom, "run crashes with SIGSEGV");
    check(
        "",
        &prints(""),
        &ends(Exit::TimedOut),
        &[(ran(Exit::TimedOut, "", "error: slow"), Bad), (ends(Exit::MemoryLimit), Other)],
    );
}

#[test]
fn a_silent_failure_is_known_by_its_status() {
    check(
        "",
        &prints(""),
        &error(""),
        &[(error(""), Bad), (ran(Exit::Code(2), "", ""), Other), (error("error: no such flag"), Other)],
    );
}

#[test]
fn a_wrong_result_is_told_from_noise_and_from_the_revision_s_own_version() {
    let output = |version: &str, sum: &str| {
        prints(&format!("kernelc {version}, built Dec {} 2025\nsum = {sum} in {{n}} us\n", &version[4..]))
    };
    let symptom = check(
        "",
        &output("1.0.1", "15"),
        &output("1.2.9", "-1"),
        &[
            (output("1.1.5", "15"), Good),
            (output("1.1.5", "-1"), Bad),
            (output("1.1.5", "7"), Other),
            (prints("a new banner\nsum = -1 in {n} us"), Bad),
            (error("error: unknown type size"), Other),
        ],
    );
    assert!(symptom.starts_with("only a difference in output"), "{symptom}");
    check("", &prints("x = 3"), &prints("x = {n}"), &[(prints("x = {n}"), Bad), (prints("x = 3"), Good)]);
    check("", &prints("true"), &prints("false"), &[(prints("false"), Bad), (prints("true"), Good)]);
}

#[test]
fn half_of_a_difference_is_not_blamed() {
    check("", &prints("mode: old\n15"), &prints("mode: new\n-1"), &[(prints("mode: new\n15"), Good)]);
    check("", &prints("a = 1\nb = 15"), &prints("a = 2\nb = -1"), &[(prints("a = 2\nb = 15"), Other)]);
}

#[test]
fn output_that_only_varies_is_no_symptom() {
    let world =
        World::new(job(""), Arc::new(line(8)), |_, _, rng| prints(&format!("took {} ms", rng.random_range(0..1000))));
    assert_eq!(world.bisect(0).report.outcome, Outcome::NotReproduced);
}

#[test]
fn a_check_says_what_is_bad_and_what_is_right() {
    check(
        "check.fails_with = 'lost (a|the) barrier'",
        &prints("fine"),
        &error("lost a barrier"),
        &[(prints("lost the barrier"), Bad), (error("out of registers"), Other), (prints("something else"), Good)],
    );
    check(
        "check.passes_with = '^PASS$'",
        &prints("PASS\n"),
        &prints("FAIL: lane 3"),
        &[
            (prints("FAIL: lane 7"), Bad),
            (prints("noise {n}\r\nPASS\r\n"), Good),
            (ran(Exit::Signal(11), "PASS", ""), Other),
        ],
    );
}

#[test]
fn expected_output_allows_a_tolerance() {
    let keys =
        "contents.right = \"\\uFEFFsum: 1.0 [2e3, nan]\\r\\n\"\ncheck = { expect = 'right', rtol = 1e-3, atol = 1e-2 }";
    check(
        keys,
        &prints("sum: 1.0 [2000, nan]"),
        &prints("sum: 1.5 [2000, nan]"),
        &[
            (prints("sum:   1.005 [2001.5, NaN]\n\n"), Good),
            (prints("sum: 1.52 [2000, nan]"), Bad),
            (prints("sum: 1.0 [2003, nan]"), Other),
            (error("error: no"), Other),
        ],
    );
}

#[test]
fn a_pattern_is_looked_for_in_generated_code_unless_it_is_about_a_message() {
    let code = |text: &str| prints(&format!("---- generated code ----\n{text}"));
    let keys = "check.fails_with = 'float2'";
    check(keys, &code(".entry k_float2"), &error("no overload for float2"), &[(code("ld.float2"), Good)]);
    check(keys, &code("ld.float"), &code("ld.float2"), &[(code("st.float2"), Bad), (code("st.float"), Good)]);
}

#[test]
fn a_bad_end_that_fails_in_another_way_stops_the_job() {
    let world = World::new(job("check.fails_with = 'barrier'"), Arc::new(line(8)), |_, _, _| {
        error("ImportError: no module named numpy")
    });
    let bill = world.bisect(0);
    assert_eq!((bill.report.outcome, bill.builds), (Outcome::Inconclusive, 0));
    assert!(bill.report.reason.unwrap().contains("no module named numpy"));
}

#[test]
fn several_matches_of_a_metric_need_a_pick() {
    let outcome = |keys: &str| {
        let output = |index, _, _: &mut _| prints(if index < 5 { "t=9 t=1" } else { "t=9 t=2" });
        World::new(job(&format!("check.metric = 't=(\\d+)'\n{keys}")), Arc::new(line(8)), output).bisect(0)
    };
    assert!(outcome("").report.reason.unwrap().contains("check.pick"));
    assert_eq!(outcome("check.pick = 'last'").culprits(), [5]);
    assert_eq!(outcome("check.pick = 1").report.outcome, Outcome::NotReproduced);
}

#[test]
fn failures_that_only_look_alike_are_told_apart() {
    let crash = |name: &str| {
        ran(
            Exit::Signal(11),
            "",
            &format!(" #0 0x55d0{{n}} llvm::sys::PrintStackTrace(int)\n #1 0x55d1{{n}} {name}(int)"),
        )
    };
    check(
        "",
        &prints(""),
        &crash("assign_registers"),
        &[(crash("assign_registers"), Bad), (crash("parse_options"), Other), (ran(Exit::Signal(11), "", ""), Bad)],
    );
    check(
        "",
        &prints(""),
        &error("AssertionError: the input is not contiguous"),
        &[(error("AssertionError: the input is contiguous"), Other)],
    );
    check(
        "check.passes_with = 'PASS'",
        &prints("PASS"),
        &prints("sum = 41"),
        &[(prints("sum = 7"), Bad), (prints("skipping: no device"), Other)],
    );
    check(
        "",
        &prints(""),
        &error("ptxas jl_{w}, line 12; error: unknown symbol shfl"),
        &[(error("ptxas jl_{w}, line 9; error: unknown symbol shfl"), Bad), (error("error: libfoo not found"), Other)],
    );
}

#[test]
fn one_failure_in_several_forms_is_still_one() {
    check(
        "",
        &prints(""),
        &ran(Exit::Signal(6), "", "LLVM ERROR: cannot select _ZN4core17h0123456789abcdefE\nfatal: aborting"),
        &[
            (error("LLVM ERROR: unable to select _ZN4core17hfedcba9876543210E\nfatal: aborting"), Bad),
            (error("LLVM ERROR: cannot select _ZN4core17h0123456789abcdefE"), Bad),
            (error("LLVM ERROR: out of registers\nfatal: aborting"), Other),
        ],
    );
}

#[test]
fn a_harmless_change_in_output_does_not_take_the_blame_for_a_bug_that_comes_and_goes() {
    let bisect = |seed, bug: fn(String) -> Step| {
        let behaviour = move |index, _, rng: &mut rand::rngs::SmallRng| {
            let banner = format!("registers: {}\n", if index < 22 { 32 } else { 40 });
            if index >= 10 && rng.random_bool(0.5) { bug(banner) } else { prints(&(banner + "sum = 42")) }
        };
        World::new(job(""), Arc::new(line(31)), behaviour).bisect(seed)
    };
    for seed in 0..30 {
        assert_eq!(bisect(seed, |banner| ran(Exit::Signal(11), &banner, "")).culprits(), [10], "seed {seed}");
        assert_eq!(bisect(seed, |banner| prints(&(banner + "sum = 41"))).culprits(), [10], "seed {seed}");
    }
}

#[test]
fn a_value_that_only_names_the_build_is_no_bug() {
    let bisect = |label: &str| {
        World::new(job(""), Arc::new(line(31)), |index, _, _| prints(&format!("{label} {}", index + 100))).bisect(0)
    };
    assert_eq!((bisect("kernelc build").report.outcome, bisect("kernelc build").builds), (Outcome::NotReproduced, 0));
    assert_eq!(bisect("kernelc").report.outcome, Outcome::Inconclusive);
}
