//! The answer to a job, and its words.

mod data;
mod words;

pub use data::*;
pub use words::{duration, rounded};
