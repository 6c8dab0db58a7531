//! The names of things that have versions, and the toolchain that each stands for.

use std::collections::BTreeSet;

const JULIA_PACKAGES: [&str; 17] = [
    "CUDA",
    "AMDGPU",
    "Metal",
    "oneAPI",
    "OpenCL",
    "GPUArrays",
    "GPUCompiler",
    "KernelAbstractions",
    "Enzyme",
    "Flux",
    "Lux",
    "Zygote",
    "Adapt",
    "AcceleratedKernels",
    "Reactant",
    "cuDNN",
    "StaticArrays",
];
const PYTHON_PACKAGES: [&str; 14] = [
    "cupy",
    "numba",
    "numba-cuda",
    "torch",
    "jax",
    "jaxlib",
    "tensorflow",
    "numpy",
    "pyopencl",
    "pycuda",
    "taichi",
    "warp-lang",
    "mlx",
    "llvmlite",
];
const TOOLS: [&str; 24] = [
    "julia",
    "python",
    "llvm",
    "nvrtc",
    "nvcc",
    "pocl",
    "igc",
    "triton",
    "naga",
    "wgpu",
    "tint",
    "dxc",
    "slang",
    "mesa",
    "rocm",
    "cuda",
    "gcc",
    "glslang",
    "spirv-tools",
    "neo",
    "ptxas",
    "halide",
    "tvm",
    "iree",
];
const ALIASES: [(&str, &str); 18] = [
    ("cudatoolkit", "cuda"),
    ("opt", "llvm"),
    ("llvm-mc", "llvm"),
    ("ocloc", "igc"),
    ("clang", "llvm"),
    ("llc", "llvm"),
    ("mlir", "llvm"),
    ("llvm-project", "llvm"),
    ("llvmorg", "llvm"),
    ("libigc", "igc"),
    ("intel-graphics-compiler", "igc"),
    ("compute-runtime", "neo"),
    ("pytorch", "torch"),
    ("hipcc", "rocm"),
    ("naga-cli", "naga"),
    ("directxshadercompiler", "dxc"),
    ("toolkit", "cuda"),
    ("ctk", "cuda"),
];
/// Their versions are often given, and cannot be bisected.
const PLATFORMS: [&str; 14] = [
    "driver",
    "runtime",
    "macos",
    "ubuntu",
    "debian",
    "fedora",
    "windows",
    "linux",
    "rhel",
    "rustc",
    "xcode",
    "cmake",
    "capability",
    "glibc",
];

pub struct Vocabulary<'a> {
    pub toolchains: &'a [&'a str],
    /// The libraries that the repro imports.
    pub imports: &'a BTreeSet<String>,
    pub is_julia: bool,
}

impl Vocabulary<'_> {
    /// The toolchain or platform that a word names.
    pub fn component(&self, word: &str) -> Option<String> {
        let lower = word.to_lowercase();
        if let Some(name) = self.toolchains.iter().find(|name| name.eq_ignore_ascii_case(word)) {
            return Some((*name).to_owned());
        }
        let stem = word.strip_suffix(".jl");
        let known = JULIA_PACKAGES.iter().find(|name| name.eq_ignore_ascii_case(stem.unwrap_or(word)));
        if let Some(name) = known.filter(|_| self.is_julia || stem.is_some()) {
            return Some(format!("{name}.jl"));
        }
        if let Some(stem) = stem {
            return stem.contains(char::is_uppercase).then(|| word.to_owned());
        }
        if self.is_julia && self.imports.contains(word) {
            return Some(format!("{word}.jl"));
        }
        let name = if lower.starts_with("cupy-") {
            "cupy"
        } else if lower.starts_with("nvidia-cuda-nvrtc") {
            "nvrtc"
        } else {
            &lower
        };
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        if PYTHON_PACKAGES.contains(&name) || self.imports.contains(name) && !TOOLS.contains(&name) {
            return Some(format!("pypi:{name}"));
        }
        (TOOLS.contains(&name) || is_platform(name)).then(|| name.to_owned())
    }
}

pub fn is_python_library(name: &str) -> bool {
    PYTHON_PACKAGES.contains(&name) || ["triton", "scipy", "math", "time", "functools", "operator"].contains(&name)
}

pub fn is_platform(component: &str) -> bool {
    PLATFORMS.contains(&component)
}

/// Whether the component is this host of packages, or one of its packages.
pub fn is_part_of(host: &str, component: &str) -> bool {
    match host {
        "julia" => component == host || component.ends_with(".jl"),
        "python" => component == host || component.starts_with("pypi:") || component == "triton",
        _ => false,
    }
}

/// The name that a component has in `packages`.
pub fn package_name(component: &str) -> &str {
    component.trim_start_matches("pypi:").trim_end_matches(".jl")
}
