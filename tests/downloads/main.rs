//! The tests that download real toolchains, and an S3 server.

#[path = "../support/mod.rs"]
mod support;

mod action;
mod conda;
mod deployment;
mod julia;
mod julia_artifacts;
mod julia_build;
mod julia_depot;
mod julia_gpuarrays;
mod julia_shapes;
mod kernels;
mod llvm;
mod nvrtc;
mod python;
mod s3;
mod tools;
