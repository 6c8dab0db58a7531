//! Where a job's searches stand, for a picture of them.

use std::sync::Arc;

use super::context::Context;
use crate::bisect::{SearchSpace, summary};
use crate::history::History;
use crate::report::Trial;

pub struct Snapshot {
    /// In the order of their trials in the report.
    pub levels: Vec<SpaceSnapshot>,
    pub symptom: Option<String>,
    /// Of the measurements.
    pub unit: String,
}

/// The evidence on one search space.
pub struct SpaceSnapshot {
    /// Absent where stacks were only compared.
    pub toolchain: Option<String>,
    pub history: Arc<History>,
    /// Oldest first.
    pub tried: Vec<RevisionSnapshot>,
    /// The candidates that are still credible, by their index in the history, each with its probability.
    /// Absent if it has not been searched.
    pub chances: Option<Vec<(u32, f64)>>,
}

pub struct RevisionSnapshot {
    pub index: u32,
    /// The title of its tasks.
    pub title: String,
    pub trial: Trial,
    pub values: Vec<f64>,
}

/// Call it after the stages have run.
pub fn snapshot(cx: &mut Context) -> Snapshot {
    let mut levels = Vec::new();
    for visit in cx.results.take_visits() {
        levels.push(SpaceSnapshot {
            toolchain: visit.space.dimension().map(|dimension| dimension.toolchain.clone()),
            history: visit.space.history.history.clone(),
            tried: tried_revisions(cx, &visit.space),
            chances: visit.chances,
        });
    }
    let evidence = cx.evidence;
    let classifier = cx.classifier();
    Snapshot {
        levels,
        symptom: classifier.and_then(|classifier| classifier.describe_symptom(evidence)),
        unit: classifier.map(|classifier| classifier.symptom.unit().to_owned()).unwrap_or_default(),
    }
}

pub fn tried_revisions(cx: &mut Context, space: &SearchSpace) -> Vec<RevisionSnapshot> {
    // A search back learns the symptom better as it goes, so its early steps are read again by the last one.
    let mut space = space.clone();
    if let Some(last) = &cx.results.references {
        space.references = last.clone();
    }
    let toolchain =
        space.dimension().filter(|dimension| !dimension.is_main).map(|dimension| dimension.toolchain.clone());
    cx.look(&space, |bisection| {
        let tried = bisection.stats.iter().filter_map(|(&index, stats)| {
            let trial = Trial { toolchain: toolchain.clone(), ..summary::trial(bisection, index)? };
            Some(RevisionSnapshot { index, title: space.title(index), trial, values: stats.measured().collect() })
        });
        tried.collect()
    })
}
