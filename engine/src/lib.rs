//! Jobs, histories, verdicts, the search and the report.
//!
//! Nothing here reads a file, a clock or a random number. A driver feeds an [`Investigation`]
//! what workers observed and does what [`Investigation::decide`] answers.

mod answer;
mod catalog;
mod conclusion;
mod course;
mod evidence;
pub mod export;
pub mod history;
pub mod input;
mod inquiry;
mod investigation;
pub mod job;
pub mod layers;
mod level;
mod packages;
mod plan;
mod point;
pub mod releases;
pub mod report;
mod search;
mod symptom;
pub mod task;
pub mod toolchain;

pub use inquiry::{Snapshot, Tried, Weighed};
pub use investigation::{Decision, Investigation, Situation};
pub use plan::{Assignment, Plan, Progress};
pub use symptom::clipped;
