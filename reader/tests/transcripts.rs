//! What was typed and what was printed, in the forms that trackers hold.

use bisectrix_reader::{Thread, read};
use serde_json::{Value, json};

const TOOLCHAINS: [&str; 5] = ["julia", "python", "llvm", "pocl", "triton"];
const PROGRAM: &str = "int main() {\n  return 1 / 2;\n}\n";
const FUNCTION: &str = "```python\nimport numba\n@numba.njit\ndef half(x):\n    return x / 2\n```\n";

fn job(text: &str) -> Value {
    json!(read(&Thread::from_file(text), &TOOLCHAINS, None).rehearsed().unwrap())
}

fn script(job: &Value) -> &str {
    job["contents"][job["repro"].as_str().unwrap()].as_str().unwrap()
}

#[test]
fn any_prompt_and_any_name_of_a_compiler_give_the_command() {
    for (prompt, compiler) in [("%", "clang-tk"), ("[71] %", "clangtk"), ("(env) [0] a@b (main) ~/k $", "clang-trunk")]
    {
        let typed = format!("{prompt} cat k.c\n{PROGRAM}{prompt}\n{prompt} {compiler} -O2 -c k.c\n");
        let job = job(&format!("It is fine on 17 and fails on 18.1.0.\n```\n{typed}```"));
        assert_eq!(script(&job), PROGRAM, "{prompt}");
        assert_eq!([&job["toolchain"], &job["flags"]], [&json!("llvm"), &json!(["-O2"])], "{prompt}");
    }
}

#[test]
fn a_program_that_the_reporter_runs_is_run() {
    let first_line = |words: &str| {
        let job = job(&format!("{words}\nClang 17 works and 18 fails.\n```c\n{PROGRAM}```"));
        script(&job).lines().next().unwrap().to_owned()
    };
    assert_eq!(first_line("```\n$ clang -O2 k.c\n$ ./a.out\n```"), "// RUN: clang -O2 %s -lm -o %t && %t");
    assert_eq!(first_line("# Wrong code at -O3"), "// RUN: clang -O3 %s -lm -o %t && %t");
    assert_eq!(
        first_line("```\n$ clang -O2 k.c && ./a.out\n1\n$ clang -O0 k.c && ./a.out\n0\n```"),
        "// RUN: clang -O0 %s -lm -o %t && %t > %t.right && clang -O2 %s -lm -o %t && %t | diff %t.right -"
    );
    for only_compiled in ["```\n$ clang -O2 k.c\n```", "# Wrong code\n```\n$ clang --target=amdgcn -O2 k.c\n```"] {
        assert_eq!(first_line(only_compiled), "int main() {", "{only_compiled}");
    }
}

#[test]
fn a_printed_value_is_no_part_of_the_repro() {
    let called = FUNCTION.replace("/ 2\n", "/ 2\nprint(half(3))\n");
    let shown = [
        "Output on 0.58.1 (right):\n```py\narray([1.5], dtype=float32)\n```",
        "```\nTypingError: No implementation found for signature:\n\n >>> truediv(int64, int64)\n```",
    ];
    for shown in shown {
        let job = job(&format!("numba 0.58.1 works and 0.59 fails.\n{called}{shown}"));
        assert!(script(&job).ends_with("print(half(3))\n"), "{job:#}");
    }
    let quoted = job(&format!("numba 0.58 works and 0.59 fails.\n{FUNCTION}\n> half(3)\nTracer(float64[])\n"));
    assert!(script(&quoted).ends_with("/ 2\n\nprint(half(3))\n"), "{quoted:#}");
}

#[test]
fn a_call_of_what_nothing_defines_and_its_output_are_no_repro() {
    let text = "# More registers on Julia 1.9\n```\njulia> main()\n40\n```\nvs 1.8.2:\n```\njulia> main()\n4\n```\n\
                Output from the compiler:\n```\ndefine void @k() {\n  ret void\n}\n```";
    let reading = read(&Thread::from_file(text), &TOOLCHAINS, None);
    assert!(reading.rehearsed().is_err());
    assert_eq!(json!(reading.job), json!({ "toolchain": "julia", "good": "1.8.2", "bad": "1.9" }));
}

#[test]
fn a_block_that_a_transcript_imports_is_a_file_and_no_package() {
    let typed = "Here is what happens with 0.58.0:\n```\n>>> import sums\n>>> sums.half(3)\n1.5\n```";
    let job = job(&format!("It broke when upgrading numba from 0.58.0 to either 0.59.0 or 0.60.0.\n{FUNCTION}{typed}"));
    assert_eq!(script(&job), "import sums\nprint(sums.half(3))\n");
    assert_eq!([&job["files"], &job["packages"]], [&json!(["sums.py"]), &json!(null)]);
    assert_eq!([&job["good"], &job["bad"]], ["0.58.0", "0.59.0"]);
}

#[test]
fn an_issue_that_came_from_bugzilla_has_its_code_back() {
    let job = job("LLVM 12 works and 13 crashes.\n\ndefine void @&#8203;k() {\n  ret void\n}\n");
    assert_eq!(script(&job), "define void @k() {\n  ret void\n}\n");
}

#[test]
fn in_a_report_on_jax_np_alone_is_jax_s_own() {
    let job = job("In JAX 0.1.47, `np.ones((3, 2))` throws.");
    assert_eq!(script(&job), "import jax.numpy as np\nnp.ones((3, 2))\n");
}

#[test]
fn a_mention_of_a_person_is_no_decorator() {
    let job = job(&format!("Clang 17 works and 18 fails.\n```c\n{PROGRAM}```\n\n@maintainer\n"));
    assert_eq!(script(&job), PROGRAM);
}

#[test]
fn a_prompt_needs_no_space_and_a_flag_for_diagnosis_is_not_passed() {
    let words = "Clang 17 works and 18 fails.\n\n-opt-bisect-limit points at the vectoriser";
    let job = job(&format!("{words}\n```\n$cat k.c\n{PROGRAM}$clang -w -O3 k.c\n```"));
    assert_eq!((script(&job), &job["flags"]), (PROGRAM, &json!(["-w", "-O3"])));
}

#[test]
fn an_exit_code_is_no_version() {
    let typed = "$ clang -O3 k.c\nclang-18: error: clang frontend command failed with exit code 70";
    let job = job(&format!("Clang 17 works and Clang 18 fails with signal 11.\n```c\n{PROGRAM}```\n```\n{typed}\n```"));
    assert_eq!([&job["good"], &job["bad"]], ["17", "18"]);
}
