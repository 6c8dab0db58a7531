//! What those who run it meet: workers, GPUs, the sandbox, the cache and outages. Many of these wait out a time-out.

#[path = "../support/mod.rs"]
mod support;

mod bot_delivery;
mod cache;
#[path = "../downloads/deployment.rs"]
mod deployment;
mod faults;
mod gpus;
#[path = "../downloads/s3.rs"]
mod s3;
mod sandbox;
mod settings;
mod stalls;
mod workers;
