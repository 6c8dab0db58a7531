//! The answer to a job, and its words.

mod code_difference;
mod code_statistics;
mod data;
mod diagnosis;
mod difference;
pub mod markdown;
mod progress;
mod upstream;
mod words;

pub use code_difference::{Row, code_difference, code_rows};
pub use code_statistics::code_statistics;
pub use data::*;
pub use diagnosis::*;
pub use difference::output_difference;
pub use words::{duration, rounded};
