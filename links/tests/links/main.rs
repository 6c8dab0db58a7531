//! The crate against stand-ins on loopback. Every configured host is one, so no real host is asked.

mod attachments;
mod explorer;
mod finding;
mod gists;
mod issues;
mod limits;
mod redirects;
mod stand_in;
