//! What the engine asks of workers, and what they report.
//!
//! The service stores tasks and facts, and sends them to and from workers: add fields with defaults, and rename none.

mod clues;
mod experiment;
mod fact;
mod plan;
mod stack;
mod step;
mod work;

pub use clues::{Clues, Lines, Score, Scores, Signal, for_each_word};
pub use experiment::{ALL_PASSES, Experiment, Pass, Passes};
pub use fact::{Attempt, Built, Bump, Fact, Inspection, Machine, Observation, Package, Reverted, Setup, Shrunk};
pub use plan::{Assignment, Plan, Progress, Range, Situation, Suspect, TestedRevision, Verdict};
pub use stack::{COVERAGE_PIN, Layer, PATCHES_PIN, REVERT_PIN, Stack, TOOLS_PIN, build_name};
pub use step::{Exit, Phase, Step};
pub use work::{Build, Followed, KnownRuns, Reduction, Resolve, Run, RunsOfSide, Task};

pub use crate::history::{is_hash, short};
pub use crate::spec::{KEPT_OUTPUT_BYTES, Source};
