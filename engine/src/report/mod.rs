//! The answer to a job, and its words.

mod data;
mod difference;
mod words;

pub use data::*;
pub use difference::output_difference;
pub use words::{duration, rounded};
