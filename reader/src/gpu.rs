//! Which GPU the repro needs. It needs one if its code runs on one, whatever it compiles for or its machine holds.

use std::collections::BTreeSet;

use crate::document::Part;
use crate::invocation::Invocation;
use crate::repro::Repro;

pub struct Clues<'a> {
    pub parts: &'a [Part],
    pub repro: Option<&'a Repro>,
    pub imports: &'a BTreeSet<String>,
    pub invocation: &'a Invocation,
    pub toolchain: Option<&'a str>,
}

pub fn find(clues: &Clues) -> Option<&'static str> {
    let prose = || clues.parts.iter().filter_map(Part::prose);
    let in_prose = || prose().find_map(vendor_named);
    let anywhere = || {
        let mut outputs = clues.parts.iter().filter_map(Part::output);
        in_prose().or_else(|| outputs.find_map(vendor_named))
    };
    let Some(repro) = clues.repro else { return anywhere() };
    let code = repro.text();
    let simulates = |name: &str| clues.invocation.env.contains_key(name) || code.contains(name);
    if simulates("TRITON_INTERPRET") || simulates("NUMBA_ENABLE_CUDASIM") {
        return None;
    }
    let required: Vec<_> = clues.imports.iter().filter_map(|name| vendor_of_package(name)).collect();
    if let Some(first) = required.first() {
        return in_prose().filter(|named| required.contains(named)).or(Some(first));
    }
    let is_denied = regex!(
        r"(?i)\b(?:no|without an?|(?:not|n't) (?:need|have|require) an?) (?:GPU|",
        r"graphics)(?: hardware| card)?(?:[.,;)]|$| (?:is|in|needed|required|at|to|here|on)\b)"
    );
    if prose().any(|line| is_denied.is_match(line)) || clues.toolchain == Some("pocl") {
        return None;
    }
    let has_launch = regex!(r"(?m)^\s*(?://|;)\s*(?:(?:expect(?: \w+)?|global|local):|time:\s*true)").is_match(code);
    if has_launch && ["cuda", "hip", "ptx", "llvm-ir"].contains(&repro.language.name) {
        let mut words = clues.invocation.flags.iter().flatten().map(String::as_str).chain([code]);
        let is_for_amd =
            repro.language.name == "hip" || words.any(|text| regex!(r"amdg(?:cn|pu)|\bgfx\d").is_match(text));
        return Some(if is_for_amd { "amd" } else { "nvidia" });
    }
    if repro.language.name != "python" {
        let launches_opencl = regex!(r"//\s*(?:expect|global|local)\b[^:\n]*:").is_match(code);
        let is_on_intel = clues.toolchain == Some("igc") && launches_opencl;
        let uses_opencl = clues.imports.contains("OpenCL") && !clues.imports.contains("pocl_jll");
        return if is_on_intel { Some("intel") } else { in_prose().filter(|_| uses_opencl) };
    }
    if regex!(r"\bcuda\.(?:jit|to_device|device_array)|numba\.cuda\b").is_match(code) && clues.imports.contains("numba")
    {
        return regex!(r"\]\(|to_device|device_array|forall").is_match(code).then_some("nvidia");
    }
    if let Some(device) =
        regex!(r#"["'](cuda|xpu|mps)(?::\d)?["']|\.(cuda|xpu)(?:\(\)|\.(?:synchronize|Event|Stream|get_device))|get_active_torch_device"#).captures(code)
    {
        // Triton's `GPUTarget("cuda", …)` only says what to compile for.
        let only_compiles = code.contains("GPUTarget(") && !regex!(r"device *=|\.to\(|\.cuda\(").is_match(code);
        return match device.get(1).or(device.get(2)).map(|name| name.as_str()) {
            _ if only_compiles => None,
            Some("xpu") => Some("intel"),
            Some("mps") => Some("apple"),
            // PyTorch calls AMD's cards "cuda" too.
            _ => anywhere().filter(|vendor| *vendor == "amd").or(Some("nvidia")),
        };
    }
    // These take whatever device there is, so the report's own words decide.
    let picks_device = ["jax", "tensorflow", "pyopencl", "taichi", "warp-lang", "triton"];
    let stays_on_cpu = regex!(r#"(?i)platform\w*["']?\]?\s*[,=]\s*["']cpu|GPUTarget"#).is_match(code)
        || clues.invocation.env.values().any(|value| value == "cpu");
    if stays_on_cpu || !picks_device.iter().any(|name| clues.imports.contains(*name)) {
        return None;
    }
    let on_a_gpu = regex!(r"(?i)\b(?:on|with|using) (?:an? |the |my )?(?:GPU|CUDA)s?\b|\bGPU[- ]only\b");
    let on_the_cpu = regex!(r"(?i)\b(?:on|with|using) (?:an? |the |my )?CPU\b");
    let says_cpu = |line: &str| on_the_cpu.is_match(line) && !crate::versions::cues::says_it_works(line);
    if prose().any(says_cpu) {
        return None;
    }
    let says_gpu = |line: &str| on_a_gpu.is_match(line) && !crate::versions::cues::says_it_works(line);
    in_prose().or_else(|| prose().any(says_gpu).then(|| anywhere().unwrap_or("any")))
}

pub fn vendor_of_package(name: &str) -> Option<&'static str> {
    match name {
        "CUDA" | "CUDACore" | "CuArrays" | "CUDAnative" | "CUDAdrv" | "cuDNN" | "cuTENSOR" | "LuxCUDA" => {
            Some("nvidia")
        }
        "cupy" | "pycuda" | "numba-cuda" | "cuda-python" => Some("nvidia"),
        "AMDGPU" => Some("amd"),
        "oneAPI" | "dpctl" | "dpnp" => Some("intel"),
        "Metal" | "mlx" => Some("apple"),
        _ => None,
    }
}

/// By a card's maker or model. An architecture such as `sm_80` may be a mere target.
fn vendor_named(text: &str) -> Option<&'static str> {
    let models = regex!(
        r"(?-u)\b(?:(?P<nvidia>(?i:nvidia|geforce|quadro|tesla|jetson)(?: |$)|(?i:[RG]TX ?A?\d*)\b|",
        r"(?:G?[ABHPV][12]00|A[134]0G?|A[2-6]000|L40?S?|T4)\b)|",
        r"(?P<amd>(?:(?i:radeon|instinct|ROCm)|AMD (?:GPU|card)|MI\d{2,3}[AX]?|RX ?\d{3,4})\b)|",
        r"(?P<intel>(?:Arc (?:Pro )?[AB]\d+|Intel(?:\(R\))? (?:Arc|i?GPU|UHD|Iris|",
        r"Data Center GPU)|Iris Xe|Ponte Vecchio|PVC|Battlemage)\b)|",
        r"(?P<apple>Apple GPU\b))",
    );
    let found = models.captures(text)?;
    ["nvidia", "amd", "intel", "apple"].into_iter().find(|vendor| found.name(vendor).is_some())
}
