//! Jobs, histories, verdicts, the search and the report.
//!
//! Nothing here reads a file, a clock or a random number. A driver feeds an [`Investigation`]
//! what workers observed and does what [`Investigation::decide`] answers.
//!
//! The folders depend one way, in the order that `docs/architecture.md` lists and `tests/layout.rs` checks.

mod answer;
mod bisect;
mod evidence;
pub mod history;
mod investigation;
pub mod report;
mod search;
pub mod spec;
mod stages;
pub mod task;
mod text;
mod verdict;
pub mod watch;

pub use history::releases;
pub use investigation::{Decision, Investigation, Preparation};
pub use spec::input;
pub use stages::{RevisionSnapshot, Snapshot, SpaceSnapshot};
pub use task::{Assignment, Plan, Progress, Situation};
pub use text::clipped;
pub use verdict::{CODE_HEADING, KnownSymptom};

// Shorter paths for the other crates.
pub mod job {
    pub use crate::spec::{
        Check, Content, Control, Depth, Explain, ExplainStep, Find, Job, JobLayer, JobRequest, LayerRequest,
        MAX_FILE_BYTES, MAX_FILES, Pick, ToolchainChoice, check_file_name,
    };
}

pub mod layers {
    pub use crate::spec::{Control, JobLayer, LayerRequest, package_name, prefix_variable};
}

pub mod toolchain {
    pub use crate::spec::{
        Catalog, Libraries, Library, Names, Pin, Recipe, Subset, Toolchain, is_local_path, same_package,
    };
}

pub mod export {
    pub use crate::text::shell_line;
}
