//! What one run means. [`Symptom`] is the interface, and each kind of symptom has a file behind it.

mod difference;
mod error_lines;
mod expect;
mod failed_run;
mod failure;
mod measurement;
mod output;
mod reading;
mod sample;
mod symptom;
mod values;

pub use difference::Ambiguity;
pub use reading::{MetricError, Reading};
pub use sample::{Examples, RunsOfEnd, Sample};
pub use symptom::{Symptom, describe_run};
