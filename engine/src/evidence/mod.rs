//! Everything that workers have reported for one job, filed by what it is about.

mod builds;
mod classifier;
mod experiments;
mod faults;
mod indexed_history;
mod record;
mod runs;
mod sources;
mod subject;

pub use builds::BuildRecord;
pub use classifier::{Classifier, ReferencePair};
pub use indexed_history::{Candidates, IndexedHistory};
pub use record::Evidence;
pub use runs::{RunRecord, counted_runs};
pub use sources::Resolved;
pub use subject::{BuildTarget, Subject};
