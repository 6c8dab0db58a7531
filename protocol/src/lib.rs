//! What the server says to its clients ([`api`]) and to its workers ([`work`]).
//!
//! Both are public: add fields with defaults, and rename none.

pub mod api;
pub mod work;
