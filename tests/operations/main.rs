//! What those who run it meet: workers, GPUs, the sandbox, the cache and outages. Many of these wait out a time-out.

#[path = "../support/mod.rs"]
mod support;

mod bot_delivery;
mod cache;
mod explain;
mod faults;
mod follows;
mod gpus;
mod patches;
mod queue;
mod ranking;
mod repositories;
mod sandbox;
mod settings;
mod stalls;
mod store;
mod workers;
