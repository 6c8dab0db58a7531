//! What was asked: jobs, their layers, and toolchain recipes.

mod catalog;
mod check;
mod content;
mod explain;
mod export;
mod freeze;
pub mod input;
mod job;
mod layers;
mod names;
mod readings;
mod rehearsal;
mod request;
mod subset;
pub mod title;
mod toolchain;
mod watch;

pub use catalog::Catalog;
pub use check::{Check, Pick, STATISTICS};
pub(crate) use check::{CompiledCheck, Metric, Picking, Tolerance};
pub use content::{Content, KEPT_OUTPUT_BYTES, MAX_FILE_BYTES, MAX_FILES};
pub use explain::{Explain, ExplainStep};
pub use job::{Control, DEFAULT_REDUCE_SECONDS, Depth, Find, Job, JobLayer, Rehearsal, Source};
pub use names::{
    GPU_VENDORS, check_file_name, is_local_path, package_name, prefix_variable, revision_name, same_package,
};
pub use rehearsal::{Certainty, Fit, KEYS_OF_A_READING, MOST_READINGS, ReadingRequest, RehearsalRequest, Try};
pub use request::{JobRequest, LayerRequest};
pub use toolchain::{Libraries, Library, Names, Pin, Recipe, Subset, Toolchain, ToolchainChoice};
pub use watch::{ReproStatus, WatchState, WatchStep, Watched, Witness};
