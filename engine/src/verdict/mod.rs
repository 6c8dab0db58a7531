//! What one run means. [`Symptom`] is the interface, and each kind of symptom has a file behind it.

mod arrays;
mod backtrace;
mod baseline;
mod behaviour;
mod departure;
mod diagnostics;
mod difference;
mod error_lines;
mod expect;
mod failed_run;
mod failure;
mod harmless;
mod known_symptom;
mod measurement;
mod numbers;
mod output;
mod reading;
mod roles;
mod rows;
mod sample;
mod symptom;

pub use behaviour::{OtherBehaviour, changed_output};
pub use difference::Ambiguity;
pub use harmless::{Harmless, harmless_difference};
pub use known_symptom::KnownSymptom;
pub use output::CODE_HEADING;
pub use reading::{MetricError, Reading};
pub use sample::{Examples, RunsOfEnd, Sample};
pub use symptom::{Symptom, describe_failure};
