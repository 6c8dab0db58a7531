//! Two real releases of LLVM. They are large, so one test tries every kind of repro on them.

use serde_json::{Value, json};

use crate::support::gpus::Machine;
use crate::support::{Desk, FEW_RUNS, culprit};

const GOOD: &str = "16.0.6";
const BAD: &str = "17.0.6";

/// It crashes the bad release's NVPTX back end.
const LOADS_A_BIT: &str = r#"
define ptx_kernel void @widen(ptr noalias readonly %in, ptr %out, i32 %more) {
  %bit = load i1, ptr %in
  %wide = zext i1 %bit to i32
  %sum = add i32 %wide, %more
  %odd = and i32 %sum, 1
  store i32 %odd, ptr %out
  ret void
}
"#;
const CRASH: &str = "in the pass 'NVPTX DAG->DAG Pattern Instruction Selection'";

/// Its code holds the number of the release.
const NAMES_ITS_RELEASE: &str = "int release(void) { return __clang_major__; }\n";

fn bisect(desk: &Desk, repro: &str, text: &str, keys: &str) -> Value {
    desk.write(repro, text);
    let ends = format!("good = '{GOOD}'\nbad = '{BAD}'\ndepth = 'release'\nexplain = []");
    desk.write("bisect.toml", format!("toolchain = 'llvm'\nrepro = '{repro}'\n{ends}\n{FEW_RUNS}\n{keys}"));
    desk.call(&["run", ".", "--json", &Machine(desk.path("machine")).option()]).json()
}

#[track_caller]
fn assert_found(report: &Value, symptom: &str) {
    assert_eq!(culprit(report), BAD);
    assert!(report["symptom"].as_str().unwrap().contains(symptom), "{report:#}");
}

#[test]
fn lit_tests_crash_reproducers_and_object_files_are_repros() {
    let desk = Desk::new();
    a_lit_test_shows_its_failed_check(&desk);
    a_lit_test_shows_a_crash_and_not_what_filecheck_makes_of_it(&desk);
    a_crash_reproducer_runs_without_its_reporter_s_files_and_options(&desk);
    flags_outrank_run_lines_and_a_check_sees_an_object_file_s_code(&desk);
    a_report_of_wrong_code_has_its_program_run(&desk);
    ir_needs_only_llvm_s_tools(&desk);
    cuda_and_ir_are_launched_on_nvidia(&desk);
    hip_and_ir_are_linked_and_loaded_on_amd(&desk);
}

fn a_lit_test_shows_its_failed_check(desk: &Desk) {
    let test = format!(
        "// RUN: %clang_cc1 -triple nvptx64 -emit-llvm -o %t.ll %s\n\
         // RUN: llvm-as < %t.ll | llvm-dis \\\n\
         // RUN:   | FileCheck %s\n\
         // RUN: %if ptxas %{{ llc < %t.ll | %ptxas-verify %}} %else %{{ not llc -no-such-option 2> %t.err %}}\n\
         // CHECK: ret i32 16\n{NAMES_ITS_RELEASE}"
    );
    assert_found(&bisect(desk, "test.c", &test, ""), "CHECK: ret i32 16");
}

fn a_lit_test_shows_a_crash_and_not_what_filecheck_makes_of_it(desk: &Desk) {
    let test = format!("; RUN: llc -mtriple=nvptx64-nvidia-cuda -mcpu=sm_80 < %s 2>&1 | FileCheck %s{LOADS_A_BIT}");
    assert_found(&bisect(desk, "test.ll", &test, ""), CRASH);
}

fn a_crash_reproducer_runs_without_its_reporter_s_files_and_options(desk: &Desk) {
    desk.write("crash-1a2b3c.c", "#if __clang_major__ > 16\n#pragma clang __debug crash\n#endif\n");
    let script = r#"# Crash reproducer for clang version 21.1.0
 "/home/a/bin/clang-21" "-cc1" "-triple" "amdgcn-amd-amdhsa" "-emit-obj" "-fnewer-option" "3" "-mllvm" "-newer-pass" \
 "-mlink-builtin-bitcode" "/opt/rocm/ocml.bc" "-Werror" "-Wnewer-warning" "-std=c23" "-o" "/home/a/k.o" "-x" "c" \
 "/tmp/crash-1a2b3c.c"
"#;
    assert_found(&bisect(desk, "crash-1a2b3c.sh", script, "files = ['crash-1a2b3c.c']"), "SIG");
}

fn flags_outrank_run_lines_and_a_check_sees_an_object_file_s_code(desk: &Desk) {
    let test = format!("// RUN: %clang --target=amdgcn-amd-amdhsa -nogpulib -S -o - %s\n{NAMES_ITS_RELEASE}");
    let keys = r"flags = ['--target=amdgcn-amd-amdhsa']
                 check.metric = 'v_mov_b32_e32 v0, (\d+)'";
    let report = bisect(desk, "kernel.c", &test, keys);
    assert_found(&report, "from 16 to 17");
    assert_eq!(report["flags"]["needed"], json!(["--target=amdgcn-amd-amdhsa"]));
}

fn a_report_of_wrong_code_has_its_program_run(desk: &Desk) {
    let report = format!(
        "# Wrong code at -O2\nClang {GOOD} is fine, and {BAD} fails.\n```c\nint puts(const char *);\nint main() {{\n\
         #if __OPTIMIZE__ && __clang_major__ > 16\n  puts(\"odd\");\n#endif\n  puts(\"done\");\n}}\n```\n\
         ```\n$ clang -O0 k.c && ./a.out\ndone\n$ clang -O2 k.c && ./a.out\nodd\ndone\n```\n"
    );
    desk.write("report.md", report);
    assert_eq!(culprit(&desk.call(&["run", "report.md", "--depth", "release", "--json"]).json()), BAD);
}

fn ir_needs_only_llvm_s_tools(desk: &Desk) {
    std::fs::remove_dir_all(desk.path("home/logs")).unwrap();
    let report = bisect(desk, "k.ll", LOADS_A_BIT, "flags = ['-mtriple=nvptx64-nvidia-cuda', '-mcpu=sm_80']");
    // This package has earlier releases of the bad series too.
    assert!(culprit(&report).starts_with("17.0.") && report["symptom"].to_string().contains(CRASH), "{report:#}");
    let logs = desk.logs();
    assert!(logs.contains("llvm-tools 17.0.6") && !logs.contains("clangdev"), "{logs}");
}

fn cuda_and_ir_are_launched_on_nvidia(desk: &Desk) {
    Machine(desk.path("machine")).nvidia(0, "Tesla T4");
    let cuda = "// global: 4\n// expect: 16 + i\n\
                __attribute__((global)) void k(int *out) {\n\
                    int i = __nvvm_read_ptx_sreg_tid_x();\n\
                    out[i] = __clang_major__ + i;\n}\n";
    assert_found(&bisect(desk, "k.cu", cuda, "gpu = 'nvidia'\nflags = ['-O2']"), "out[0] is 17, expected 16");

    let ir = "; global: 1\n; x: 20\n; expect: [23]\n\
              define ptx_kernel void @k(ptr addrspace(1) %out, i32 %x) {\n\
                  %sum = add i32 %x, 3\n  store i32 %sum, ptr addrspace(1) %out\n  ret void\n}\n";
    assert_eq!(bisect(desk, "k.ll", ir, "gpu = 'nvidia'")["outcome"], "not_reproduced");
    assert!(desk.logs().contains("out: all 1 values are right"), "{}", desk.logs());
}

/// The stand-in checks the code object and finds the kernel in it, but runs nothing.
fn hip_and_ir_are_linked_and_loaded_on_amd(desk: &Desk) {
    let machine = Machine(desk.path("machine"));
    machine.amd(128, "Instinct MI210", 90010).rocm("6.2.0");
    let (lld, seen_at) = (machine.0.join("opt/rocm-6.2.0/llvm"), "/opt/rocm-6.2.0/llvm".as_ref());
    let fetch = bisectrix_conda::ensure_tool(&lld, &["lld ==17.0.6"], seen_at);
    tokio::runtime::Runtime::new().unwrap().block_on(fetch).unwrap();
    let hip = "// global: 64\n// expect: 0\n__global__ void k(int *hip) { hip[threadIdx.x] = 0; }\n";
    let ir = "; global: 64\n; expect: 0\n\
              define amdgpu_kernel void @k(ptr addrspace(1) %ir) {\n store i32 0, ptr addrspace(1) %ir\n ret void\n}\n";
    for (repro, text, buffer) in [("k.hip", hip, "hip"), ("k.ll", ir, "ir")] {
        let report = bisect(desk, repro, text, "gpu = 'amd'\nflags = ['-O2']");
        assert_eq!(report["outcome"], "not_reproduced", "{report:#}");
        assert!(desk.logs().contains(&format!("{buffer}: all 64 values are right")), "{}", desk.logs());
    }
}
