//! Kernels that real compilers make, launched through the stand-in driver, which interprets their PTX.

use serde_json::Value;

use crate::support::gpus::Machine;
use crate::support::{Desk, FEW_RUNS, culprit};

const NVRTC: &str = "toolchain = 'nvrtc'\ngood = '12.3.107'\nbad = '12.4.99'";

fn bisect(desk: &Desk, repro: &str, text: &str, keys: &str) -> Value {
    desk.write(repro, text);
    desk.write("bisect.toml", format!("repro = '{repro}'\n{FEW_RUNS}\n{keys}"));
    desk.call(&["run", ".", "--json", &Machine(desk.path("machine")).option()]).json()
}

#[track_caller]
fn assert_found(report: &Value, release: &str, symptom: &str) {
    assert_eq!(culprit(report), release);
    assert!(report["symptom"].as_str().unwrap().contains(symptom), "{report:#}");
}

#[test]
fn nvrtc_launches_a_kernel_when_the_job_has_a_gpu() {
    let desk = Desk::new();
    Machine(desk.path("machine")).nvidia(0, "Tesla T4");
    let kernel = |comments: &str, more: &str| {
        format!(
            "// global: 96\n// local: 32\n// scale: 1.5\n// x: i / 2\n{comments}\n\
             __global__ void __launch_bounds__(64) times(const float *__restrict__ x, float *out, float scale) {{\n\
                 int i = blockIdx.x * blockDim.x + threadIdx.x;\n\
                 out[i] = x[i] * scale;\n\
                 #if __CUDACC_VER_MINOR__ > 3\n{more}\n#endif\n}}\n"
        )
    };
    let on_gpu = format!("gpu = 'nvidia'\n{NVRTC}");
    let wrong = kernel("// expect: x[i] * scale", "if (i >= 70) out[i] = 7;");
    let report = bisect(&desk, "k.cu", &wrong, &on_gpu);
    assert_found(&report, "12.4.99", "run fails with: wrong result: out[70] is 7.0, expected 52.5");
    assert_eq!(bisect(&desk, "k.cu", &wrong, NVRTC)["outcome"], "not_reproduced");

    let wild = bisect(&desk, "k.cu", &kernel("", "out[i + 5000] = 1;"), &on_gpu);
    assert_found(&wild, "12.4.99", "the kernel fails with CUDA_ERROR_ILLEGAL_ADDRESS");

    let slow = kernel("// time: true", "for (int n = 0; n < 9; n++) ((volatile float *)out)[i] = n;");
    let report = bisect(&desk, "k.cu", &slow, &format!("{on_gpu}\ncheck.metric = 'kernel time: (\\S+) (?<unit>us)'"));
    assert_found(&report, "12.4.99", " us");
}

#[test]
fn ptxas_is_a_toolchain_and_a_layer() {
    let desk = Desk::new();
    let example =
        desk.call(&["run", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ptxas-registers"), "--json"]).json();
    assert_found(&example, "12.2.91", "from 20 to 24");

    // NVRTC is held, and its PTX goes to each ptxas.
    let kernel =
        "extern \"C\" __global__ void k(double *out, double2 *in) { double2 v = *in; *out = sqrt(v.x / v.y); }\n";
    let keys = "toolchain = 'nvrtc'\ngood = '12.0.140'\nbad = '12.0.140'\nflags = ['-arch=compute_90']\n\
                check.metric = 'Used (\\d+) registers'\n\
                layers = [{ toolchain = 'ptxas', good = '12.1.105', bad = '12.2.91' }]";
    let report = bisect(&desk, "k.cu", kernel, keys);
    assert_found(&report, "12.2.91", "from 20 to 24");
    assert_eq!(report["changes"][0]["toolchain"], "ptxas");

    // The stand-in loads the cubin, finds the kernel in it, and leaves the buffers as they were.
    Machine(desk.path("machine")).nvidia(0, "Tesla T4");
    let ptx = include_str!("../../examples/ptxas-registers/kernel.ptx");
    let keys = "toolchain = 'ptxas'\ngpu = 'nvidia'\ngood = '12.1.105'\nbad = '12.2.91'";
    let report = bisect(&desk, "k.ptx", &format!("// out: 0.5\n// expect: [0.5]\n{ptx}"), keys);
    assert_eq!(report["outcome"], "not_reproduced", "{report:#}");
    assert!(desk.logs().contains("out: all 1 values are right"));
}
