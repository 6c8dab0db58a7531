//! How long a trial's build and its runs took, by the clocks of the workers that did them.

use std::collections::{BTreeMap, HashMap};

use bisectrix_engine::report::duration;
use bisectrix_engine::task::{Build, Fact, Task};
use bisectrix_protocol::api::TaskView;

/// What a task's time went on, in the order that they are shown.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Spent {
    FailedDownload,
    FailedBuild,
    Download,
    Build,
    Cache,
    Runs,
}

impl Spent {
    /// Nothing for a machine's own trouble, which says nothing of the revision.
    fn on_build(task: &Task, fact: &Fact) -> Option<Spent> {
        let is_release = matches!(task, Task::Build(Build { package: Some(_), .. }));
        Some(match fact {
            Fact::Built(built) if built.cached => Spent::Cache,
            Fact::Built(built) if built.prebuilt || is_release => Spent::Download,
            Fact::Built(_) => Spent::Build,
            Fact::BuildFailed(_) if is_release => Spent::FailedDownload,
            Fact::BuildFailed(_) => Spent::FailedBuild,
            _ => return None,
        })
    }

    fn words(&self) -> &'static str {
        match self {
            Spent::FailedDownload => "download failed after",
            Spent::FailedBuild => "build failed after",
            Spent::Download => "downloaded in",
            Spent::Build => "built in",
            Spent::Cache => "from the cache in",
            Spent::Runs => "runs took",
        }
    }
}

/// As "built in 6 min · runs took 12 s". `builds` has what came of each build among the `tasks`.
pub fn describe(tasks: &[TaskView], builds: &HashMap<i64, (Task, Fact)>) -> String {
    let mut totals: BTreeMap<Spent, f64> = BTreeMap::new();
    for task in tasks {
        let spent = match builds.get(&task.id) {
            Some((build, fact)) => Spent::on_build(build, fact),
            None => (task.kind == "run").then_some(Spent::Runs),
        };
        if let Some((spent, seconds)) = spent.zip(task.seconds) {
            *totals.entry(spent).or_default() += seconds;
        }
    }
    let parts = totals.iter().map(|(spent, seconds)| format!("{} {}", spent.words(), duration(seconds.max(0.1))));
    parts.collect::<Vec<_>>().join(" · ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn only_what_was_compiled_is_called_built() {
        let words = |package: Option<&str>, fact: Value| {
            let task = Task::Build(Build { package: package.map(str::to_owned), ..Build::default() });
            Spent::on_build(&task, &from_value(fact).unwrap()).map(|spent| spent.words())
        };
        let built = |cached: bool, prebuilt: bool| json!({ "built": { "key": "", "cached": cached, "prebuilt": prebuilt, "fresh": true, "seconds": 1, "packages": {} } });
        assert_eq!(words(None, built(false, false)), Some("built in"));
        assert_eq!(words(None, built(false, true)), Some("downloaded in"));
        assert_eq!(words(Some("toy"), built(false, false)), Some("downloaded in"));
        assert_eq!(words(Some("toy"), built(true, false)), Some("from the cache in"));
        assert_eq!(words(None, json!({ "build_failed": "" })), Some("build failed after"));
        assert_eq!(words(None, json!({ "fault": "" })), None);
    }
}
