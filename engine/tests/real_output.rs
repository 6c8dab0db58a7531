//! Output in the forms that real tools print it: what tells two failures apart, and what is only noise.

mod simulator;

use std::sync::Arc;

use bisectrix_engine::report::{Outcome, Report};
use bisectrix_engine::task::{Exit, KEPT_OUTPUT_BYTES, Step};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use simulator::{Bill, World, job, line, ran};

fn prints(stdout: &str) -> Step {
    ran(Exit::SUCCESS, stdout, "")
}

fn error(stderr: &str) -> Step {
    ran(Exit::Code(1), "", stderr)
}

/// Commits 0 to 3, 4 to 7 and 8 to 12 each do one of these. `{n}` is a new number in each run.
fn bisect(stretches: [&Step; 3]) -> Bill {
    let run = |index: u32, _, rng: &mut SmallRng| {
        let step = stretches[(index as usize / 4).min(2)];
        let number = rng.random_range(10..99).to_string();
        Step {
            stdout: step.stdout.replace("{n}", &number),
            stderr: step.stderr.replace("{n}", &number),
            ..step.clone()
        }
    };
    World::new(job(""), Arc::new(line(12)), run).bisect(0)
}

fn symptom(report: &Report) -> &str {
    report.symptom.as_deref().unwrap_or_default()
}

/// `form` has `{}` where the two failures differ.
#[track_caller]
fn are_told_apart(is_stdout: bool, form: &str, first: &str, second: &str) {
    let [earlier, reported] = [first, second].map(|part| form.replace("{}", part)).map(|text| match is_stdout {
        true => ran(Exit::Code(1), &text, ""),
        false => error(&text),
    });
    let report = bisect([&prints("ok"), &earlier, &reported]).report;
    assert_eq!(report.outcome, Outcome::Narrowed, "{report:#?}");
    assert!(symptom(&report).contains(second), "{}", symptom(&report));
    assert!(report.behaviours[1].summary.contains(first), "{}", report.behaviours[1].summary);
}

#[test]
fn panics_differ_by_their_file_and_their_values() {
    let unwrap = "thread 'rustc' panicked at compiler/src/{}:31:4:\ncalled `Option::unwrap()` on a `None` value";
    are_told_apart(false, unwrap, "expr.rs", "gvn.rs");
    let unequal = "thread 'main' panicked at src/main.rs:8:5:\nassertion `left == right` failed\n  {}\n right: 255";
    are_told_apart(false, unequal, "left: 254", "left: 0");
}

#[test]
fn test_frameworks_differ_by_the_test_that_fails() {
    let heading = format!("{0} FAILURES {0}", "=".repeat(35));
    let pytest =
        format!("{heading}\nE       AssertionError: Tensor-likes are not close!\nFAILED k.py::{{}} - Assert...");
    are_told_apart(true, &pytest, "test_softmax", "test_matmul");
    are_told_apart(true, &pytest, "test_dot[64-64-32]", "test_dot[128-256-16]");
    let filecheck = "k.ll:5:10: error: CHECK: expected string not found in input\n; CHECK: {}\n         ^";
    are_told_apart(false, filecheck, "ld.global.v4", "st.global.v4");
}

#[test]
fn sanitizers_differ_by_the_function_at_fault() {
    let on_gpu = "========= COMPUTE-SANITIZER\n========= Invalid __global__ read of size 4 bytes\n\
        =========     at {}(float *, int)+0x70\n=========     by thread ({n},0,0) in block (0,0,0)\n\
        ========= ERROR SUMMARY: {n} errors";
    are_told_apart(true, on_gpu, "init", "reduce");
    let on_host = "=={n}==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x6020000000{n}\n\
        SUMMARY: AddressSanitizer: heap-buffer-overflow k.cpp:8:5 in {}(int*)\n=={n}==ABORTING";
    are_told_apart(false, on_host, "init", "reduce");
}

#[test]
fn exceptions_differ_by_a_message_below_the_source_and_by_their_line_of_the_repro() {
    let triton =
        "triton.compiler.errors.CompilationError: at 5:8:\ndef kernel(X):\n    y = tl.dot(a, b)\n        ^\n{}";
    are_told_apart(false, triton, "Both operands must be same dtype", "Input shapes should have M >= 16");
    let raised = |line| {
        error(&format!(
            "Traceback (most recent call last):\n  File \"repro.py\", line {line}, in <module>\n    launch()\nKeyError: 'x'"
        ))
    };
    let report = bisect([&prints("ok"), &raised("9"), &raised("17")]).report;
    assert_eq!((report.outcome, symptom(&report)), (Outcome::Narrowed, "run fails with: KeyError: 'x' (repro.py:17)"));
}

#[test]
fn an_error_that_strikes_at_either_of_two_lines_is_one_bug() {
    let run = |index, _, rng: &mut SmallRng| {
        let frame = format!("  File \"repro.py\", line {}, in <module>", if rng.random_bool(0.5) { 9 } else { 17 });
        if index < 7 { prints("ok") } else { error(&format!("{frame}\n    launch()\nRuntimeError: illegal access")) }
    };
    for seed in 0..20 {
        assert_eq!(World::new(job(""), Arc::new(line(12)), run).bisect(seed).culprits(), [7], "seed {seed}");
    }
}

#[test]
fn a_renamed_exception_or_type_and_a_link_leave_the_bug_the_same() {
    let access = "CUDA error: an illegal memory access was encountered";
    let bounds = |name| format!("ERROR: BoundsError: attempt to access 3-element {name} at index [4]");
    let call = |name| format!("k.cu:3:1: error: no matching function for call to '{name}'");
    let invalid = |name| format!("ERROR: InvalidIRError: compiling {name}(Int64) resulted in invalid LLVM IR");
    let pairs = [
        (format!("RuntimeError: {access}"), format!("torch.AcceleratorError: {access}")),
        (bounds("Array{Float64,1}"), bounds("Vector{Float64}")),
        (invalid("kernel #k"), invalid("MethodInstance for k")),
        (call("foo"), call("\x1b]8;;https://example.org/a/b\x1b\\foo\x1b]8;;\x1b\\")),
    ];
    for (old, new) in pairs {
        assert_eq!(bisect([&prints("ok"), &error(&old), &error(&new)]).culprits(), [4], "{new}");
    }
}

#[test]
fn the_same_values_in_new_words_are_not_the_wrong_result() {
    let cases = [
        (
            "3-element CuArray{Float32, 1, Mem.DeviceBuffer}:\n 3.0",
            "3-element CuArray{Float32, 1, DeviceMemory}:\n 3.0",
        ),
        ("Trial: {n} samples in a row.\n3.0", "Trial: {n} samples, one after another.\n3.0"),
        ("best config selected: BLOCK_M: 64\nmax err 3.0", "best config selected: BLOCK_M: 128\nmax err 3.0"),
        ("(4.0, 3.0)", "(np.float64(4.0), np.float64(3.0))"),
    ];
    for (old, new) in cases {
        let bill = bisect([&prints(old), &prints(new), &prints(&new.replace("3.0", "17.5"))]);
        assert_eq!(bill.culprits(), [8], "{new}");
        assert!(symptom(&bill.report).contains("17.5"), "{}", symptom(&bill.report));
    }
}

#[test]
fn a_part_of_the_wrong_output_is_another_behaviour_and_the_rest_is_quoted() {
    for first in ["a = 5", "a = {n}"] {
        let stretches = ["a = 1\nb = 2".to_owned(), format!("{first}\nb = 2"), format!("{first}\nb = 0")];
        let report = bisect(stretches.map(|text| prints(&text)).each_ref()).report;
        assert_eq!(report.outcome, Outcome::Narrowed, "{first}");
        assert!(symptom(&report).contains("`b = 0`"), "{}", symptom(&report));
    }
}

#[test]
fn a_new_version_line_is_shown_as_the_only_difference() {
    let [old, new] = ["18.1.0", "19.0.0git"].map(|version| prints(&format!("clang version {version}\n42")));
    let report = bisect([&old, &old, &new]).report;
    assert_eq!(report.outcome, Outcome::NotReproduced);
    assert!(report.reason.unwrap().ends_with(r"fails_with = 'clang version 19\.0\.0git'"));
}

#[test]
fn check_lines_that_the_good_end_fails_too_hide_no_crash() {
    let [old, newer] = ["ld.u8", "st.u8"].map(|code| {
        error(&format!("k.ll:5:10: error: CHECK: expected string not found in input\n; CHECK: {code}\n         ^"))
    });
    assert_eq!(bisect([&old, &newer, &error("LLVM ERROR: Cannot select: i1 = load")]).culprits(), [8]);
}

#[test]
fn the_last_digit_drifts_harmlessly_however_a_number_is_written() {
    for form in ["0.866025{}f0", "8.66025{}f-5", "0.866025{}f", "[0.5+0.866025{}j]", "0.866025{}f0 + 1.0f0im"] {
        let [old, new, wrong] = ["38", "39", "39"].map(|digits| form.replace("{}", digits));
        let [old, new, wrong] = [old, new, wrong.replace("66", "11")].map(|text| prints(&text));
        assert_eq!(bisect([&old, &new, &new]).report.outcome, Outcome::NotReproduced, "{form}");
        assert_eq!(bisect([&old, &new, &wrong]).culprits(), [8], "{form}");
    }
}

#[test]
fn the_order_of_an_array_s_rows_is_a_result() {
    let julia = ["3-element Vector{Int32}:\n 1\n 2\n 3", "3-element Vector{Int32}:\n 1\n 3\n 2", "`3` where"];
    let numpy = ["[[1 2]\n [3 4]]", "[[3 4]\n [1 2]]", "`[[3 4]` where"];
    for [right, wrong, quoted] in [julia, numpy] {
        let bill = bisect([&prints(right), &prints(right), &prints(wrong)]);
        assert_eq!(bill.culprits(), [8], "{wrong}");
        assert!(symptom(&bill.report).contains(quoted), "{}", symptom(&bill.report));
    }
}

#[test]
fn an_array_that_is_filled_in_any_order_still_shows_a_wrong_value() {
    let run = |index, _, rng: &mut SmallRng| {
        let mut rows = [" 1", " 2", " 3", " 4", " 5", if index < 7 { " 6" } else { " 0" }];
        rows.shuffle(rng);
        prints(&format!("6-element Vector{{Int32}}:\n{}", rows.join("\n")))
    };
    for seed in 0..20 {
        assert_eq!(World::new(job(""), Arc::new(line(12)), run).bisect(seed).culprits(), [7], "seed {seed}");
    }
}

#[test]
fn the_sign_of_a_true_zero_is_a_result_and_that_of_a_rounded_one_is_shown() {
    let (negative, positive) = (prints("Float32[-0.0, 1.0]"), prints("Float32[0.0, 1.0]"));
    assert_eq!(bisect([&negative, &negative, &positive]).culprits(), [8]);

    let report = bisect([&prints("-0.000"), &prints("-0.000"), &prints("0.000")]).report;
    assert_eq!(report.outcome, Outcome::NotReproduced);
    assert!(report.reason.unwrap().ends_with(r"passes_with = '\-0\.000'"));
}

/// As a worker keeps an output that is too long.
fn cut(text: &str) -> Step {
    let (head, tail) = (KEPT_OUTPUT_BYTES / 2, text.len() - KEPT_OUTPUT_BYTES / 2);
    let digest = text[head..tail].bytes().fold(0u64, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    prints(&format!("{}\n[{} bytes left out, digest {digest:016x}]\n{}", &text[..head], tail - head, &text[tail..]))
}

#[test]
fn where_a_long_output_is_cut_takes_no_blame_and_hides_nothing() {
    let padding = "x".repeat(400);
    let rows: String = (0..KEPT_OUTPUT_BYTES / 300).map(|row| format!("{row} {padding}\n")).collect();
    let (plain, warned) = (cut(&rows), cut(&format!("warning: foo is deprecated\n{rows}")));
    assert_eq!(bisect([&plain, &warned, &warned]).report.outcome, Outcome::NotReproduced);

    let wrong = cut(&format!("warning: foo is deprecated\n{}", rows.replacen("\n5 ", "\n6 ", 1)));
    assert_eq!(bisect([&plain, &warned, &wrong]).culprits(), [8]);

    let middle = KEPT_OUTPUT_BYTES / 600;
    let bill = bisect([&plain, &plain, &cut(&rows.replacen(&format!("\n{middle} "), "\n-1 ", 1))]);
    assert_eq!(bill.culprits(), [8]);
    assert!(symptom(&bill.report).ends_with("too long to keep"), "{}", symptom(&bill.report));
}
