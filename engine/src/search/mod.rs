//! Finds where a symptom begins or ends, on a commit graph, under noise.
//!
//! It knows nothing of stacks or output. A revision is an index into a history, and a run showed the symptom or not.

mod belief;
mod choose;
pub mod ends;
mod estimates;
pub mod hints;
mod locate;
pub mod noise;
mod outlook;
pub mod plateaus;
mod prior;
mod probe;
mod problem;
mod proof;
pub mod rare;
mod resources;
pub mod span;
mod split;
mod stats;
mod weighting;

pub use locate::{locate, outlook};
pub use outlook::Outlook;
pub use prior::Prior;
pub use probe::{Probe, Probes, needs};
pub use problem::{Doubt, Finding, Located, Revert, Search, reverts_of};
pub use resources::{Activity, Costs, Resources};
pub use stats::{MOST_RUNS, MeasuredValue, RevisionStats, StatsByRevision, median};
pub use weighting::Weighting;
