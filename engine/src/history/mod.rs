//! Commit graphs and lists of releases. Both become a [`History`], so one search serves both.

mod graph;
pub mod paths;
pub mod releases;
mod version;

pub use graph::{History, Revision, is_hash, short};
