//! What the server says to its clients ([`api`]), its launchers ([`queue`]) and its workers ([`work`]).
//!
//! All are public: add fields with defaults, and rename none.

pub mod api;
pub mod capability;
pub mod follow;
pub mod queue;
pub mod watch;
pub mod work;
