//! One search along one dimension of a stack: from the evidence to an answer, or to the tasks that lead to one.

pub mod behaviours;
mod bisection;
mod dimension;
pub mod edges;
pub mod first_runs;
mod measured;
mod method;
pub mod notes;
pub mod packages;
mod pass_fail;
mod pass_fail_ends;
mod planner;
mod progress;
mod rare_symptom;
mod space;
pub mod summary;
pub mod undone_fix;
mod view;

pub use bisection::{Bisection, Found, Readiness};
pub use dimension::{Dimension, Pinned};
pub use method::Method;
pub use planner::{tasks_for, tasks_for_stack};
pub use progress::progress;
pub use space::{Period, References, SearchSpace};
pub use view::View;

use crate::spec::CompiledCheck;

pub fn method_for(check: &CompiledCheck) -> &'static dyn Method {
    if check.metric.is_some() { &measured::Measured } else { &pass_fail::PassFail }
}
