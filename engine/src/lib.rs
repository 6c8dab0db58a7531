//! Jobs, histories, verdicts, the search and the report.
//!
//! Nothing here reads a file, a clock or a random number. A driver feeds an [`Investigation`]
//! what workers observed and does what [`Investigation::decide`] answers.

mod answer;
mod course;
mod evidence;
pub mod export;
pub mod history;
pub mod input;
mod investigation;
pub mod job;
mod plan;
pub mod releases;
pub mod report;
mod search;
mod symptom;
pub mod task;
pub mod toolchain;

pub use investigation::{Decision, Investigation, Situation, Snapshot, Tried};
pub use plan::{Assignment, Plan, Progress};
