//! The imports that a script needs and its reporter left out.

use std::sync::LazyLock;

use regex::RegexSet;

use crate::repro::Repro;

/// A regex for a use, and the packages that supply it. The first of them is the one to add.
const JULIA: [(&str, &[&str]); 17] = [
    (
        r"\bCu(?:Array|Vector|Matrix|SparseMatrix\w+)\b|@cuda\b|\bcu\(|\bCUDA(?:\.\w|Backend)",
        &["CUDA", "CuArrays", "CUDAnative", "CUDAdrv", "CUDACore"],
    ),
    (r"\bROC(?:Array|Vector|Matrix|Backend)\b|@roc\b|\broc\(|\bAMDGPU\.\w", &["AMDGPU"]),
    (r"\bMtl(?:Array|Vector|Matrix)\b|@metal\b|\bmtl\(|\bMetal(?:\.\w|Backend)", &["Metal"]),
    (r"\bone(?:Array|Vector|Matrix)\b|@oneapi\b|\boneAPI(?:\.\w|Backend)", &["oneAPI"]),
    (r"\bCL(?:Array|Vector|Matrix)\b|@opencl\b", &["OpenCL"]),
    (r"\bJL(?:Array|Vector|Matrix)\b", &["JLArrays"]),
    (r"@kernel\b|\bKernelAbstractions\.\w", &["KernelAbstractions"]),
    (r"\bGPUArrays\.\w", &["GPUArrays"]),
    (r"@(?:btime|benchmark|belapsed|ballocated)\b", &["BenchmarkTools"]),
    (r"\b[SM](?:Vector|Matrix|Array)\b", &["StaticArrays"]),
    (r"@(?:test|testset|test_throws|inferred)\b", &["Test"]),
    (
        r"\b(?:norm|dot|mul!|[lr]mul!|Diagonal|Symmetric|Hermitian|(?:Upper|Lower)Triangular|lu|qr|svd|cholesky|eigen|det|diag)\(",
        &["LinearAlgebra"],
    ),
    (r"\b(?:sparse|sprandn?|spzeros|spdiagm)\(", &["SparseArrays"]),
    (r"\b(?:mean|median|std)\(", &["Statistics"]),
    (r"\b(?:shuffle!?|randperm|randn?!|MersenneTwister|Xoshiro)\(|\bRandom\.\w", &["Random"]),
    (r"@s?printf\b", &["Printf"]),
    (
        r"@code_(?:llvm|native|warntype|typed)\b|(?:^|[^.\w])(?:code_(?:llvm|native|warntype)|versioninfo)\b",
        &["InteractiveUtils"],
    ),
];

/// A name, and the line that binds it by custom.
const PYTHON: [(&str, &str); 29] = [
    ("np", "import numpy as np"),
    ("numpy", "import numpy"),
    ("jax", "import jax"),
    ("jnp", "import jax.numpy as jnp"),
    ("lax", "from jax import lax"),
    ("torch", "import torch"),
    ("nn", "from torch import nn"),
    ("triton", "import triton"),
    ("tl", "import triton.language as tl"),
    ("cp", "import cupy as cp"),
    ("cupy", "import cupy"),
    ("numba", "import numba"),
    ("nb", "import numba as nb"),
    ("cuda", "from numba import cuda"),
    ("njit", "from numba import njit"),
    ("prange", "from numba import prange"),
    ("vmap", "from jax import vmap"),
    ("cl", "import pyopencl as cl"),
    ("scipy", "import scipy"),
    ("pytest", "import pytest"),
    ("partial", "from functools import partial"),
    ("functools", "import functools"),
    ("itertools", "import itertools"),
    ("math", "import math"),
    ("os", "import os"),
    ("sys", "import sys"),
    ("time", "import time"),
    ("timeit", "import timeit"),
    ("ctypes", "import ctypes"),
];

/// The lines to put first. `subject` is what the report is about, such as `pypi:numba`.
pub fn find(repro: &Repro, subject: Option<&str>) -> Vec<String> {
    let code = without_strings_or_comments(repro.text());
    match repro.language.name {
        "julia" => for_julia(repro, &code),
        "python" => for_python(&code, subject),
        _ => Vec::new(),
    }
}

pub fn without_strings_or_comments(code: &str) -> String {
    regex!(r#"(?s:""".*?"""|'''.*?'''|#=.*?=#)|"(?:[^"\\\n]|\\.)*"|#.*"#).replace_all(code, "\"\"").into_owned()
}

fn for_julia(repro: &Repro, code: &str) -> Vec<String> {
    static USES: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(JULIA.map(|(used, _)| used)).expect("valid regexes"));
    // A function of the repro's own may have a library's name.
    let defined: std::collections::HashSet<&str> =
        crate::uncalled::definitions(code).chain(assigned_names(code)).collect();
    let code = regex!(r"\b[a-z]\w*!?").replace_all(code, |name: &regex::Captures| {
        if defined.contains(&name[0]) { "_".to_owned() } else { name[0].to_owned() }
    });
    let imported = crate::packages::modules(repro);
    let needed = USES.matches(&code).into_iter().map(|at| JULIA[at].1);
    let missing = needed.filter(|suppliers| !suppliers.iter().any(|package| imported.contains(*package)));
    missing.map(|suppliers| format!("using {}", suppliers[0])).collect()
}

fn assigned_names(code: &str) -> impl Iterator<Item = &str> {
    regex!(r"(?m)^\s*(?:const )?(\w+) *=[^=]").captures_iter(code).filter_map(|found| Some(found.get(1)?.as_str()))
}

fn for_python(code: &str, subject: Option<&str>) -> Vec<String> {
    // Any other appearance of a name, as in an import or a list of parameters, may bind it.
    let (mut used, mut bound) = (std::collections::HashSet::new(), std::collections::HashSet::new());
    for found in
        regex!(r"(?m)^\s*from [\w.]+ |(@|\bimport +|\b(?:def|class|as) +)?\b([A-Za-z_]\w*)([.(])?").captures_iter(code)
    {
        let Some(name) = found.get(2).map(|name| name.as_str()) else { continue };
        match (found.get(1).map(|lead| lead.as_str()), found.get(3)) {
            _ if code[..found.get_match().start()].ends_with('.') => {}
            // `import triton.language as tl` does not bind `triton`.
            (Some(lead), Some(_)) if lead.starts_with("import") => {
                let rest = code[found.get_match().end()..].split(['\n', ',']).next().unwrap_or("");
                if !rest.contains(" as ") {
                    bound.insert(name);
                }
            }
            (Some("@"), _) | (None, Some(_)) => _ = used.insert(name),
            _ => _ = bound.insert(name),
        }
    }
    let is_missing = |name: &str| used.contains(name) && !bound.contains(name) && !code.contains("import *");
    let mut lines: Vec<String> =
        PYTHON.iter().filter(|(name, _)| is_missing(name)).map(|(_, line)| (*line).to_owned()).collect();
    // JAX's users long called its own `numpy` by that name.
    if subject == Some("pypi:jax") && lines == [PYTHON[0].1] && !code.contains("jax") {
        lines[0] = "import jax.numpy as np".to_owned();
    }
    if let Some(package @ ("jax" | "numba")) =
        subject.map(crate::components::package_name).filter(|_| is_missing("jit"))
    {
        lines.push(format!("from {package} import jit"));
    }
    lines
}
