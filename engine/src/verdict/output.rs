//! Cleans up what a run printed.

use lazy_regex::regex;

use crate::task::{Phase, Step};

/// Links, which compilers put around the names of warnings, go too.
pub fn without_colour(text: &str) -> String {
    regex!(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\r").replace_all(text, "").into_owned()
}

/// What a recipe prints before generated code that the job did not ask to see.
pub const CODE_HEADING: &str = "---- generated code ----\n";

pub fn without_code(steps: &[Step]) -> Vec<Step> {
    let cut = |step: &Step| {
        let stdout = step.stdout.split(CODE_HEADING).next().unwrap_or_default().to_owned();
        Step { phase: step.phase, exit: step.exit, stdout, stderr: step.stderr.clone() }
    };
    steps.iter().map(cut).collect()
}

/// Everything that the repro's own phases printed, or the smoke test if it got no further.
pub fn combined_output(steps: &[Step]) -> String {
    let printing = steps.iter().filter(|step| step.phase != Phase::Smoke || steps.len() == 1);
    let streams = printing.flat_map(|step| [&step.stdout, &step.stderr]).filter(|text| !text.is_empty());
    streams.map(|text| without_colour(text.trim_end()) + "\n").collect()
}
