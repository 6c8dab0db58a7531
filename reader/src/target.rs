//! The compile target that a kernel is plainly for, where neither its code nor its flags name one.

use crate::choice::Choice;
use crate::document::Part;
use crate::invocation::Invocation;
use crate::repro::Repro;

const NVPTX: &str = "nvptx64-nvidia-cuda";
const AMDGPU: &str = "amdgcn-amd-amdhsa";

/// The flags with the target added. Without it, LLVM would compile the kernel for the host.
pub fn with_target(invocation: &Invocation, repro: &Repro, parts: &[Part]) -> Option<Choice<Invocation>> {
    let option = match repro.language.name {
        "llvm-ir" | "mir" => "-mtriple",
        "opencl" | "c" | "cpp" => "--target",
        _ => return None,
    };
    if repro.is_lit_test() || invocation.run_line.is_some() {
        return None;
    }
    let prose = || parts.iter().filter_map(Part::prose);
    let triple = triple_in(repro.text()).or_else(|| prose().find_map(triple_in))?;
    let names_target = |word: &String| {
        regex!(r"^--?(?:m?triple|march|target|cc1|offload-arch|cuda)|^(?:-x)?(?:cuda|hip)$").is_match(word)
    };
    let mut added = Vec::new();
    if !repro.text().contains("target triple") && !invocation.flags.iter().flatten().any(names_target) {
        added.push(format!("{option}={triple}"));
    }
    if !repro.text().contains("\"target-cpu\"") && invocation.flags.is_empty() {
        let (processor, option) = match (triple, option) {
            (NVPTX, "--target") => (regex!(r"\bsm_\d+a?\b"), "-march"),
            (NVPTX, _) => (regex!(r"\bsm_\d+a?\b"), "-mcpu"),
            _ => (regex!(r"\bgfx\d\w{2,3}\b"), "-mcpu"),
        };
        added.extend(prose().find_map(|line| processor.find(line)).map(|name| format!("{option}={}", name.as_str())));
    }
    let mut value = invocation.clone();
    value.flags.extend(added.iter().map(|flag| vec![flag.clone()]));
    (!added.is_empty()).then(|| Choice::new(value, format!("added {}", added.join(" "))))
}

fn triple_in(text: &str) -> Option<&'static str> {
    let signs =
        regex!(r"(?i)(ptx_kernel|\bnvvm\.|nvptx|\bPTX\b|\bsm_\d)|(amdgpu|amdgcn|\bgfx\d)|(spir_kernel|\bspir-?v)")
            .captures(text)?;
    [NVPTX, AMDGPU, "spirv64-unknown-unknown"]
        .into_iter()
        .zip(1..)
        .find_map(|(triple, group)| signs.get(group).and(Some(triple)))
}
