//! The tests that download real toolchains, and an S3 server.

#[path = "../support/mod.rs"]
mod support;

mod julia;
mod llvm;
mod nvrtc;
mod python;
mod s3;
