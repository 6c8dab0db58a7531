//! The product as its users meet it: the real program, on real git repositories, in the real sandbox.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod bad_input;
mod behaviours;
mod bot;
mod dashboard;
mod here;
mod histories;
mod job_form;
mod migrations;
mod rehearsal;
mod releases;
mod reverts;
mod service;
mod stacks;
mod symptoms;
mod titles;
mod watches;
mod words;
mod workers_page;
