//! What the engine asks of workers, and what they report.
//!
//! The service stores tasks and facts, and sends them to and from workers: add fields with defaults, and rename none.

mod fact;
mod plan;
mod stack;
mod work;

pub use fact::{Attempt, Built, Bump, Exit, Fact, Inspection, Machine, Observation, Package, Phase, Setup, Step};
pub use plan::{Assignment, Plan, Progress, Situation};
pub use stack::{Layer, Stack, TOOLS_PIN, build_name};
pub use work::{Build, Resolve, Run, Task};

pub use crate::history::{is_hash, short};
pub use crate::spec::{KEPT_OUTPUT_BYTES, Source};
