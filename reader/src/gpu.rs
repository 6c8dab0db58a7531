//! Which GPU the repro needs.

use std::collections::BTreeSet;

use crate::document::Part;

/// The vendor that the imports require, or else the first that the text names.
pub fn find(parts: &[Part], imports: &BTreeSet<String>) -> Option<&'static str> {
    let required: BTreeSet<_> = imports.iter().filter_map(|name| vendor_of_package(name)).collect();
    if required.len() == 1 {
        return required.first().copied();
    }
    let prose = || parts.iter().filter_map(|part| if let Part::Prose(line) = part { Some(line) } else { None });
    let absent = regex!(
        r"(?i)\b(?:no|without an?|(?:not|n't) (?:need|have|require) an?) (?:GPU|",
        r"graphics)(?: hardware| card)?(?:[.,;)]|$| (?:is|in|needed|required|at|to|here|on)\b)"
    );
    if prose().any(|line| absent.is_match(line)) {
        return None;
    }
    let pasted = parts.iter().filter_map(|part| match part {
        Part::Shell(text) | Part::Output(text) => Some(text),
        _ => None,
    });
    let on_device = || {
        parts.iter().any(|part| matches!(part, Part::Code(code) if regex!(r#"["']cuda(?::\d)?["']|\.cuda\(\)"#).is_match(&code.text)))
    };
    let named = prose().chain(pasted).find_map(|text| vendor_named(text));
    named.or(required.first().copied()).or_else(|| on_device().then_some("nvidia"))
}

fn vendor_of_package(name: &str) -> Option<&'static str> {
    match name {
        "CUDA" | "cuDNN" | "cupy" | "pycuda" | "numba-cuda" | "cuda-python" => Some("nvidia"),
        "AMDGPU" => Some("amd"),
        "oneAPI" | "dpctl" | "dpnp" => Some("intel"),
        "Metal" | "mlx" => Some("apple"),
        _ => None,
    }
}

fn vendor_named(text: &str) -> Option<&'static str> {
    let models = regex!(
        r"(?-u)\b(?:(?P<nvidia>(?i:nvidia|geforce|quadro|tesla|jetson)|(?i:[RG]TX ?A?\d*)|",
        r"G?[ABHPV][12]00|A[134]0G?|A[2-6]000|L40?S?|T4|sm_\d+a?)|",
        r"(?P<amd>(?i:radeon|instinct)|AMD (?:GPU|card)|MI\d{2,3}[AX]?|RX ?\d{3,4}|",
        r"gfx\d\w{2,3}|amdgcn)|",
        r"(?P<intel>Arc (?:Pro )?[AB]\d+|Intel(?:\(R\))? (?:Arc|i?GPU|UHD|Iris|",
        r"Data Center GPU)|Iris Xe|Ponte Vecchio|PVC|Battlemage)|",
        r"(?P<apple>Apple (?:M\d|[Ss]ilicon|GPU)|M[1-5] (?:Pro|Max|Ultra|Mac\w*)))\b",
    );
    let found = models.captures(text)?;
    ["nvidia", "amd", "intel", "apple"].into_iter().find(|vendor| found.name(vendor).is_some())
}
