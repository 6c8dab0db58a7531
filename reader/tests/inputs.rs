//! Commands, checks, repairs and the files that compiler people bring.

use bisectrix_engine::job::Content;
use bisectrix_reader::{Linked, Thread, Topic, read_with_links};
use serde_json::{Value, json};

const TOOLCHAINS: [&str; 5] = ["julia", "python", "llvm", "igc", "triton"];
const IR: &str = "```llvm\ndefine void @k() {\n  ret void\n}\n```\n";
const OPENCL: &str = "```c\nkernel void k(global int *out) { out[0] = 1; }\n```\n";
const PYTHON: &str = "```python\nimport sys\nprint(sys.argv)\n```\n";

/// The job that is submitted.
fn job_with(text: &str, linked: &[Linked]) -> Value {
    json!(read_with_links(&Thread::from_file(text), linked, &TOOLCHAINS, None).rehearsed().unwrap())
}

fn job(text: &str) -> Value {
    job_with(text, &[])
}

fn other_readings(job: &Value) -> Vec<String> {
    job["rehearsal"]["readings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|reading| reading["changed"][0].as_str().unwrap_or("").to_owned())
        .collect()
}

fn files(files: &[(&str, &str)]) -> Linked {
    let files = files.iter().map(|(name, text)| ((*name).to_owned(), Content::Text((*text).to_owned())));
    Linked { files: files.collect(), ..Linked::default() }
}

#[test]
fn a_command_gives_its_flags_and_nothing_of_the_reporter_s_machine() {
    let cases = [
        (IR, "${LLVM}/bin/llc -mcpu=<your gpu> -O2 -o /tmp/k.s < k.ll 2>&1", "-O2"),
        (IR, "./build/bin/opt -O3 k.ll", "-O3 -S"),
        (
            IR,
            "llc-18 [options] -mtriple amdgcn -mattr +wavefrontsize64 k.ll",
            "-mtriple amdgcn -mattr +wavefrontsize64",
        ),
        (
            OPENCL,
            "ocloc compile -file k.cl -device dg2 -options \"-cl-std=CL3.0 -g\" -output k",
            "-device dg2 -options -cl-std=CL3.0 -g",
        ),
        (PYTHON, "python -X faulthandler bug.py 100 --size 3 > log.txt", "-X faulthandler -- 100 --size 3"),
        (PYTHON, "python -m pytest -q test_bug.py", "-m pytest"),
    ];
    for (code, command, flags) in cases {
        let job = job(&format!("IGC 2.1 works and 2.2 fails.\n{code}```\n$ {command}\n```"));
        let words: Vec<&str> = job["flags"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        assert_eq!(words.join(" "), flags, "{command}");
    }
}

#[test]
fn a_sentence_gives_a_flag_only_if_it_says_that_it_was_passed() {
    let flags = |words: &str| {
        job(&format!("Julia 1.8 works and 1.9 fails. {words}\n```julia\nx = 1\nerror(x)\n```"))["flags"].clone()
    };
    for passed in ["I run it with `-O3`.", "`-O3` is what crashes it.", "It is fine without -O3."] {
        assert_eq!(flags(passed), json!(["-O3"]), "{passed}");
    }
    for other in ["I have not tried -O3.", "Maybe -O3 should warn.", "As a workaround I use -O0.", "Built with -j8."] {
        assert_eq!(flags(other), json!(null), "{other}");
    }
}

#[test]
fn a_lit_test_and_a_pipeline_are_run_as_run_lines() {
    let lit = IR.replace("define", "; RUN: llc -mtriple=nvptx64 < %s | FileCheck %s\n; CHECK: ret;\ndefine");
    let as_it_is = job(&format!("LLVM 17 passes this and 18 fails.\n{lit}"));
    assert_eq!([&as_it_is["flags"], &as_it_is["check"]], [&json!(null); 2]);
    let piped =
        job(&format!("LLVM 17 works and 18 crashes.\n{IR}```\n$ opt -passes=sroa k.ll -S | llc -mcpu=sm_80\n```"));
    let first_line = piped["contents"]["repro.ll"].as_str().unwrap().lines().next().unwrap().to_owned();
    assert_eq!(first_line, "; RUN: opt -passes=sroa -S %s -o - | llc -mcpu=sm_80 - -o -");
}

#[test]
fn a_crash_reproducer_is_its_source_and_its_script() {
    let script = "# Crash reproducer for clang version 18.1.3 (1ubuntu1)\n# Driver args: \"-O2\" \"k.cu\"\n \
                  \"/usr/lib/llvm-18/bin/clang\" \"-cc1\" \"-triple\" \"nvptx64\" \"-main-file-name\" \"k.cu\" \"-O2\" \"-x\" \"cuda\" \"k-1a2b3c.cu\"\n";
    let linked = files(&[("k-1a2b3c.cu", "void f() {}\n"), ("k-1a2b3c.sh", script), ("other.cu", "")]);
    let job = job_with("clang crashes on the attached files.", &[linked]);
    assert_eq!([&job["toolchain"], &job["bad"], &job["repro"]], ["llvm", "18.1.3", "k-1a2b3c.cu"]);
    assert_eq!(job["flags"], json!(["-cc1", "-triple", "nvptx64", "-main-file-name", "k.cu", "-O2", "-x", "cuda"]));
}

#[test]
fn two_panes_of_compiler_explorer_are_two_versions_to_run() {
    let commands = ["llc-17.0.1", "llc-18.1.0"].map(|tool| format!("{tool} -mcpu=gfx90a example.ll")).to_vec();
    let page = Linked { commands, ..files(&[("example.ll", "target triple = \"amdgcn\"\n")]) };
    let job = job_with("This crashes now, see the link.", &[page]);
    assert_eq!([&job["good"], &job["bad"], &job["flags"][0]], ["17.0.1", "18.1.0", "-mcpu=gfx90a"]);
    assert_eq!(job["rehearsal"]["ends"], "unsure");
}

#[test]
fn an_attached_file_that_the_script_opens_comes_with_it() {
    let text = "Julia 1.8 works and 1.9 fails.\n```julia\ninclude(\"kernel.jl\")\nx = go()\n```";
    assert_eq!(job_with(text, &[files(&[("kernel.jl", "go() = 1\n")])])["files"], json!(["kernel.jl"]));
}

#[test]
fn a_link_that_cannot_be_opened_is_named_in_the_question() {
    let linked = [Linked { error: Some("it is private, as @someone said".into()), ..Linked::default() }];
    let question =
        read_with_links(&Thread::from_file("See the zip."), &linked, &TOOLCHAINS, None).rehearsed().unwrap_err();
    assert!(question.text.contains("it is private") && !question.text.contains('@'), "{}", question.text);
}

#[test]
fn a_grep_or_a_quoted_number_suggests_the_check() {
    let check = |words: &str| job(&format!("LLVM 21 is fine and 22 is bad.\n{IR}{words}"))["check"].clone();
    let metric = |regex: &str| json!({ "metric": regex, "pick": "max" });
    assert_eq!(check("```\n$ llc k.ll -o - | grep NumVgprs\n; NumVgprs: 34\n```"), metric(r"NumVgprs: +(\d+)"));
    assert_eq!(check("It now takes 34 VGPRs."), metric(r"NumVgprs: (\d+)"));
    assert_eq!(
        check("```\n$ llc k.ll -o - | grep 'ld.local\\|st.local'\n  st.local.u8 [%rd1], 0;\n```"),
        json!({ "fails_with": "ld.local|st.local" })
    );
    assert_eq!(check("```\n$ llc k.ll -o - | grep v_dot4\n```"), json!({ "passes_with": "v_dot4" }));
    let no_good = job("On Julia 1.9 this prints 54, and it should be 55.\n```julia\nx = 1:10\nprintln(sum(x))\n```");
    let right = regex::Regex::new(no_good["check"]["passes_with"].as_str().unwrap()).unwrap();
    assert_eq!(["55\n", "54\n", "155\n", "55.5\n"].map(|output| right.is_match(output)), [true, false, false, false]);
}

#[test]
fn only_names_that_nothing_binds_are_imported() {
    let added = |code: &str| {
        job(&format!("numba 0.58 works and 0.59 fails.\n```python\n{code}\n```"))["rehearsal"]["changed"].clone()
    };
    assert_eq!(
        added("f = jit(lambda: np.ones(1))\nf()"),
        json!(["added `import numpy as np`, `from numba import jit`"])
    );
    assert_eq!(added("from numba import cuda\nf = cuda.jit(lambda np: np.x)\nf(1)  # math.pi"), json!([]));
}

#[test]
fn a_script_that_would_show_nothing_is_mended_or_asked_about() {
    let report = |code: &str| format!("numba 0.58 is fine and 0.59 is wrong.\n```python\nimport numba\n{code}\n```");
    assert_eq!(job(&report("x = 1\nx + 1"))["contents"]["repro.py"], "import numba\nx = 1\nprint(x + 1)\n");
    let never_called = report("@numba.njit\ndef f(x):\n    return x");
    let reading = read_with_links(&Thread::from_file(&never_called), &[], &TOOLCHAINS, None);
    assert_eq!(reading.rehearsed().unwrap_err().about, Topic::Repro);
}

#[test]
fn a_kernel_gets_its_target_and_a_release_is_tried_before_a_branch() {
    let job = job(&format!("# [NVPTX] Crash on main\nLLVM 17 works.\n{IR}```\nLLVM ERROR: Cannot select\n```"));
    assert_eq!([&job["flags"], &job["bad"]], [&json!(["-mtriple=nvptx64-nvidia-cuda"]), &json!(null)]);
    let others: Vec<&Value> =
        job["rehearsal"]["readings"].as_array().unwrap().iter().map(|other| &other["keys"]).collect();
    assert_eq!(others[..2], [&json!({ "flags": null }), &json!({ "bad": "main" })]);
}

#[test]
fn versions_beside_no_name_are_tried_for_each_part_that_is_named() {
    let job = job("0.9.1 works and 0.9.2 fails.\n```julia\nusing Adapt, KernelAbstractions\nx = adapt(Array, 1)\n```");
    assert_eq!(job["toolchain"], "Adapt.jl");
    assert!(
        other_readings(&job).contains(&"assumed that the versions are those of KernelAbstractions.jl".to_owned()),
        "{job:#}"
    );
}

fn script(job: &Value) -> &str {
    job["contents"][job["repro"].as_str().unwrap()].as_str().unwrap()
}

#[test]
fn values_are_printed_outside_strings_and_are_the_same_in_each_run() {
    let code = "\"\"\"Sums.\nNo GPU here\n\"\"\"\nimport numpy as np\nx = np.random.rand(\n3\n)\nx.sum()\n";
    let job = job(&format!("numpy 1.25 is fine and 1.26 is wrong.\n```python\n{code}```"));
    let seeded = "import numpy; numpy.random.seed(0)\n";
    assert_eq!(script(&job), format!("{seeded}{}", code.replace("x.sum()", "print(x.sum())")));
}

#[test]
fn a_slow_script_prints_its_time() {
    let slow = |code: &str| job(&format!("# Slowdown in Julia 1.9\n1.8 is fine.\n```julia\nx = rand(9)\n{code}\n```"));
    let benchmark = slow("@benchmark sum(x)");
    assert!(script(&benchmark).ends_with("display(@benchmark sum(x))\n"), "{benchmark:#}");
    let metric = regex::Regex::new(benchmark["check"]["metric"].as_str().unwrap()).unwrap();
    for line in [" Time  (median):     1.6 ms   ┊ GC (median):    0.00%", "  median time:      1.6 ms (0.00% GC)"] {
        assert_eq!(metric.captures_iter(line).map(|found| found[1].to_owned()).collect::<Vec<_>>(), ["1.6"]);
    }
    let untimed = slow("sum(x)");
    assert!(script(&untimed).contains("atexit") && untimed["check"]["metric"].is_string(), "{untimed:#}");
    let in_python = job(&format!("# Slowdown in Python 3.12\n{PYTHON}"));
    assert!(script(&in_python).contains("atexit") && in_python["packages"].is_null(), "{in_python:#}");
}

#[test]
fn a_warning_is_the_symptom_only_of_a_report_about_it() {
    let body =
        format!("Python 3.9 is fine, 3.10 is bad.\n{PYTHON}```\nf.py:3: RuntimeWarning: invalid value in 'f'\n```");
    assert_eq!(job(&format!("# A new warning\n{body}"))["check"], json!({ "fails_with": "invalid value in" }));
    assert_eq!(job(&format!("# Sums differ\n{body}"))["check"], json!(null));
}

#[test]
fn a_release_may_crash_where_a_debug_build_asserts() {
    let job = job(&format!("LLVM 18.1.8 crashes.\n{IR}```\nllc: A.cpp:7: void f(): Assertion `n > 0' failed.\n```"));
    assert_eq!(job["rehearsal"]["readings"][0]["keys"], json!({ "check": null }));
}

#[test]
fn a_command_or_a_title_tells_the_dialect_of_c() {
    let name = |title: &str, code: &str, command: &str| {
        job(&format!("# {title}\nClang 18 works and 19 fails.\n```cpp\n{code}\n```\n{command}"))["repro"].clone()
    };
    let kernel = "__global__ void k() {}";
    assert_eq!(name("Crash", "int main() {}", "Build it with `clang++ k.cu -O2`."), "repro.cu");
    assert_eq!(name("Crash", kernel, "```\n$ clang --offload-arch=gfx90a k.hip\n```"), "repro.hip");
    assert_eq!([name("[HIP] Crash", kernel, ""), name("Crash", kernel, "")], ["repro.hip", "repro.cu"]);
}

#[test]
fn a_setting_that_avoids_the_failure_is_not_the_repro_s() {
    let job = job(&format!("Python 3.9 works. 3.10 crashes unless the JIT is off via `APP_JIT=0`.\n{PYTHON}"));
    assert_eq!(job["env"], json!(null));
}

#[test]
fn a_series_is_tried_at_its_start_too() {
    let job = job(&format!("LLVM 17 works and 18 crashes.\n{IR}"));
    assert_eq!(job["rehearsal"]["readings"][0]["keys"], json!({ "bad": "18.0.0" }));
}

#[test]
fn an_import_alone_is_the_repro_of_a_package_that_does_not_load() {
    let typed = job("AMDGPU 0.9.6 on Julia 1.11:\n```\njulia> using AMDGPU\nERROR: LoadError: UndefVarError: `x`\n```");
    assert_eq!(script(&typed), "using AMDGPU\n");
    let inline = job("# Cannot import numba\n`import numba` fails with numpy 2.1, and works with numpy 2.0.");
    assert_eq!([script(&inline), inline["toolchain"].as_str().unwrap()], ["import numba\n", "pypi:numpy"]);
    let unrelated = Thread::from_file("# Wrong sums in numba 0.59\n```python\nimport numba\n```");
    assert!(read_with_links(&unrelated, &[], &TOOLCHAINS, None).rehearsed().is_err());
}

#[test]
fn a_call_in_a_sentence_is_the_repro_if_it_brings_its_own_data() {
    let report = |call: &str| format!("`{call}` throws in AMDGPU 1.3.0, and works in 1.2.8.");
    let whole = job(&report("sum(ROCArray([1, 2]); dims=1)"));
    assert_eq!(script(&whole), "using AMDGPU\nsum(ROCArray([1, 2]); dims=1)\n");
    assert_eq!([&whole["toolchain"], &whole["gpu"]], ["AMDGPU.jl", "amd"]);
    for call in ["AMDGPU.rand(n, 2)", "sum(ROCArray(A), 2)", "AMDGPU.rand()", "sum(::ROCArray{Int, 2})", "f(1)"] {
        let text = report(call);
        assert!(read_with_links(&Thread::from_file(&text), &[], &TOOLCHAINS, None).rehearsed().is_err(), "{call}");
    }
}

#[test]
fn a_template_s_request_for_versions_is_no_part_of_the_repro() {
    let dump = "```\n# please post the output of:\nversioninfo()\nJulia Version 1.10.3\n```";
    assert_eq!(script(&job(&format!("It throws.\n```julia\nx = 1\nerror(x)\n```\n{dump}"))), "x = 1\nerror(x)\n");
}

#[test]
fn a_wrong_result_with_no_good_version_is_compared_with_the_release_before() {
    for (bad, good) in [("5.9.6", "5.9.5"), ("5.9.0", "5.8"), ("5.0", "4")] {
        let job =
            job(&format!("Wrong sums since CUDA.jl {bad}.\n```julia\nusing CUDA\n# rand(2)\nsum(cu([1]))  # 0\n```"));
        assert_eq!(script(&job), "using CUDA\n# rand(2)\ndisplay(sum(cu([1])))  # 0\n");
        assert_eq!([&job["good"], &job["rehearsal"]["readings"][0]["keys"]], [&json!(null), &json!({ "good": good })]);
    }
}

#[test]
fn declarations_alone_are_a_compiler_s_repro() {
    let code =
        "template<typename T>\nstruct range\n{\n  static constexpr bool known = false;\n};\n\nenum Op\n{\n  A, B\n};\n";
    for tag in ["cpp", ""] {
        assert_eq!(job(&format!("Clang 13 accepts this, and 14 fails.\n```{tag}\n{code}```"))["repro"], "repro.cpp");
    }
}
