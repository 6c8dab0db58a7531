//! Failures in the forms that LLVM, Julia, Python, CUDA and C++ print them.

use bisectrix_engine::task::{Exit, Step};
use rand::Rng;
use rand::rngs::SmallRng;

use super::ran;

/// In a text, `{which}` names the bug. `{line}` moves with the revision, `{wild}` is a name that does, and
/// `{address}` and `{number}` are new in each run.
pub struct Form {
    pub name: &'static str,
    exit: Exit,
    stdout: &'static str,
    stderr: &'static str,
    /// For the bug that is reported, and for another that looks much like it.
    which: [&'static str; 2],
}

const ABORTS: Exit = Exit::Signal(6);
const CRASHES: Exit = Exit::Signal(11);
const FAILS: Exit = Exit::Code(1);

const fn form(name: &'static str, exit: Exit, stderr: &'static str, which: [&'static str; 2]) -> Form {
    Form { name, exit, stdout: "", stderr, which }
}

pub const FORMS: [Form; 18] = [
    form(
        "LLVM assertion",
        ABORTS,
        "llc: /src/llvm/lib/CodeGen/SelectionDAG/LegalizeDAG.cpp:{line}: void (anonymous namespace)::SelectionDAGLegalize::LegalizeOp(llvm::SDNode*): Assertion `{which}' failed.
PLEASE submit a bug report to https://github.com/llvm/llvm-project/issues/ and include the crash backtrace.
Stack dump:
0.\tProgram arguments: llc -mcpu=sm_80 kernel.ll
1.\tRunning pass 'Function Pass Manager' on module 'kernel.ll'.
2.\tRunning pass 'NVPTX DAG->DAG Pattern Instruction Selection' on function '@k'
 #0 {address} llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) (/opt/llvm/bin/llc+0x{line})
 #1 {address} abort ./stdlib/abort.c:81:7
 #2 {address} llvm::SelectionDAG::Legalize() (/opt/llvm/bin/llc+0x{line})",
        ["VT.isVector() && \"Unexpected illegal type!\"", "!VT.isVector() && \"Unexpected illegal type!\""],
    ),
    form(
        "LLVM wild jump",
        CRASHES,
        "PLEASE submit a bug report to https://github.com/llvm/llvm-project/issues/ and include the crash backtrace.
Stack dump:
0.\tProgram arguments: llc -mcpu=gfx90a kernel.ll
1.\tRunning pass 'CallGraph Pass Manager' on module 'kernel.ll'.
2.\tRunning pass '{which}' on function '@k'
#0 {address} llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) (/opt/llvm/lib/libLLVM.so+0x{line})
#1 {address} SignalHandler(int) Signals.cpp:0:0
#2 {address} llvm::{wild}(unsigned int) (/opt/llvm/lib/libLLVM.so+0x{line})",
        ["SI Fold Operands", "Greedy Register Allocator"],
    ),
    form(
        "LLVM verifier",
        FAILS,
        "{which}!\n  %{line} = load i32, ptr %p, align 4\nllc: error: 'kernel.ll': input module cannot be verified",
        ["Instruction does not dominate all uses", "PHI nodes not grouped at top of basic block"],
    ),
    form("LLVM unreachable", ABORTS, "UNREACHABLE executed at /src/llvm/lib/{which}.cpp:{line}!", ["Target/NVPTX/NVPTXISelLowering", "CodeGen/RegAllocBase"]),
    form(
        "LLVM selection",
        ABORTS,
        "LLVM ERROR: Cannot select: t{line}: {which} = fadd t2, t{line}\n  t2: {which},ch = CopyFromReg t0, Register:{which} %1\nIn function: k",
        ["v2bf16", "v4f16"],
    ),
    form(
        "Julia invalid IR",
        FAILS,
        "ERROR: LoadError: InvalidIRError: compiling MethodInstance for kernel!(::CuDeviceVector{Float32, 1}) resulted in invalid LLVM IR
Reason: unsupported call to {which}
Stacktrace:
 [1] check_ir(job::GPUCompiler.CompilerJob, args::LLVM.Module)
   @ GPUCompiler ~/.julia/packages/GPUCompiler/{wild}/src/validation.jl:{line}
in expression starting at /work/repro.jl:14",
        ["an unknown function (call to julia.new_gc_frame)", "the Julia runtime (call to ijl_box_int64)"],
    ),
    Form {
        stdout: "Test Failed at /work/repro.jl:21\n  Expression: sum(a) == 42\n   Evaluated: {which} == 42\n",
        ..form("Julia test", FAILS, "ERROR: LoadError: There was an error during testing\nin expression starting at /work/repro.jl:21", ["41", "0"])
    },
    form(
        "Julia crash",
        CRASHES,
        "\n[{number}] signal (11.1): Segmentation fault
in expression starting at /work/repro.jl:9
{which} at /cache/build/julia/src/codegen.cpp:{line}
ijl_apply_generic at /cache/build/julia/src/gf.c:{line}
unknown function (ip: {address})
Allocations: {number} (Pool: {number}; Big: 12); GC: 3",
        ["emit_unbox", "subtype_unionall"],
    ),
    form(
        "Python assert",
        FAILS,
        "Traceback (most recent call last):\n  File \"/work/repro.py\", line {which}\nAssertionError",
        ["25, in <module>\n    assert torch.allclose(out, ref)", "11, in <module>\n    assert out.dtype == torch.float16"],
    ),
    form(
        "Python comparison",
        FAILS,
        "Traceback (most recent call last):
  File \"/work/repro.py\", line 30, in <module>
    torch.testing.assert_close(out, ref)
  File \"/env/site-packages/torch/testing/_comparison.py\", line {line}, in assert_close
    raise error_metas[0].to_error(msg)
AssertionError: Tensor-likes are not close!

Mismatched elements: {which} / 1024
Greatest absolute difference: 3.25 at index (7,) (up to 1e-05 allowed)",
        ["512", "3"],
    ),
    form(
        "Python compiler",
        FAILS,
        "loc(\"/work/repro.py\":12:20): error: {which}
Traceback (most recent call last):
  File \"/env/site-packages/triton/backends/nvidia/compiler.py\", line {line}, in make_llir
    pm.run(mod)
RuntimeError: PassManager::run failed",
        ["failed to legalize operation 'tt.dot'", "operand #0 does not dominate this use"],
    ),
    form("CUDA code", FAILS, "CUDA error {which} at /work/repro.cu:31", ["700", "218"]),
    form("CUDA driver", FAILS, "cuModuleLoadData failed: {which}", ["CUDA_ERROR_INVALID_PTX (218)", "CUDA_ERROR_NO_BINARY_FOR_GPU (209)"]),
    form(
        "CUDA assembler",
        Exit::Code(255),
        "ptxas /tmp/tmpxft_{number}_kernel.ptx, line {line}; error   : {which}\nptxas fatal   : Ptx assembly aborted due to errors",
        ["Arguments mismatch for instruction 'mov'", "Arguments mismatch for instruction 'cvt'"],
    ),
    form(
        "C++ compiler",
        FAILS,
        "kernel.cu(7): error: {which}\n  constexpr int n = offsetof(S, x);\n                    ^\n\n1 error detected in the compilation of \"kernel.cu\".",
        ["expression must have a constant value", "type name is not allowed"],
    ),
    form(
        "C++ exception",
        ABORTS,
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  {which}",
        ["layout not supported", "no device found"],
    ),
    form("C++ heap", ABORTS, "{which}", ["free(): invalid pointer", "kernelc: parser.c:90: next: Assertion `token' failed."]),
    form("hang", Exit::TimedOut, "{which}", ["", ""]),
];

impl Form {
    /// `is_reported` chooses between the two bugs.
    pub fn print(&self, is_reported: bool, revision: u32, rng: &mut SmallRng) -> Step {
        const WILD: [&str; 5] = ["SelectCode", "getArithmeticInstrCost", "lowerReturn", "isLegalAddress", "emitNops"];
        let mut fill = |text: &str| {
            text.replace("{which}", self.which[usize::from(!is_reported)])
                .replace("{line}", &(400 + revision / 3).to_string())
                .replace("{wild}", WILD[revision as usize % WILD.len()])
                .replace("{address}", &format!("0x00007f{:010x}", rng.random_range(0..1u64 << 40)))
                .replace("{number}", &rng.random_range(1000..9_000_000).to_string())
        };
        let exit = if self.exit == Exit::TimedOut && !is_reported { CRASHES } else { self.exit };
        ran(exit, &fill(self.stdout), &(fill(self.stderr) + "\n"))
    }

    pub fn is_a_crash(&self) -> bool {
        matches!(self.exit, Exit::Signal(_))
    }
}
