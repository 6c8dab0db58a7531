//! The small kernel that shows a GPU to work. Work-item `i` of 64 stores `i * FACTOR + 1`.

pub const RIGHT_FACTOR: u32 = 3;

/// Every driver since CUDA 10 takes this version of PTX, and compiles it for any GPU.
const PTX: &str = "\
.version 6.3
.target sm_35
.address_size 64
.visible .entry fill(.param .u64 out)
{
    .reg .b32 %r<3>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, %tid.x;
    mad.lo.s32 %r2, %r1, FACTOR, 1;
    mul.wide.u32 %rd3, %r1, 4;
    add.s64 %rd4, %rd2, %rd3;
    st.global.u32 [%rd4], %r2;
    ret;
}
";
const HIP: &str = "extern \"C\" __global__ void fill(int *out) { out[threadIdx.x] = threadIdx.x * FACTOR + 1; }\n";
const OPENCL: &str = "kernel void fill(global int *out) { out[get_global_id(0)] = get_global_id(0) * FACTOR + 1; }\n";

/// Launches the kernel in the file `$1`, and prints its values. It needs nothing but coreutils.
pub const SCRIPT: &str = r#"
cp "$1" code
head -c 256 /dev/zero > out
echo '{"code": "code", "kernel": "fill", "grid": [1, 1, 1], "block": [64, 1, 1],
    "arguments": [{"file": "out", "is_buffer": true}]}' > launch.json
"$BISECTRIX" launch-kernel launch.json || exit
od -A n -v -t d4 -w4 out | tr -d ' '
"#;

pub fn source(vendor: &str, factor: u32) -> String {
    let text = match vendor {
        "nvidia" => PTX,
        "amd" => HIP,
        _ => OPENCL,
    };
    text.replace("FACTOR", &factor.to_string())
}

/// What [`SCRIPT`] prints for the right kernel.
pub fn right_output() -> String {
    (0..64).map(|item| format!("{}\n", item * RIGHT_FACTOR + 1)).collect()
}
