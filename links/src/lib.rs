//! Opens an issue's URL, and the attachments, gists and Compiler Explorer pages that a report links to.
//!
//! Anyone can write a report, so a link only says what to ask of one of the operator's [`Hosts`].

mod attachment;
mod explorer;
mod failure;
mod files;
mod gist;
mod hosts;
mod http;
mod issue;
mod link;
mod open;

pub use hosts::Hosts;
pub use issue::{Issue, is_issue_url, issue};
pub use open::{MOST_LINKS, open, open_within};
