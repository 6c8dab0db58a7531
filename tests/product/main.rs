//! The product as its users meet it: the real program, on real git repositories, in the real sandbox.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod bad_input;
mod behaviours;
mod bot;
mod bot_delivery;
mod cache;
mod dashboard;
mod faults;
mod gpus;
mod histories;
mod migrations;
mod rehearsal;
mod releases;
mod reverts;
mod sandbox;
mod service;
mod stacks;
mod stalls;
mod symptoms;
mod workers;
