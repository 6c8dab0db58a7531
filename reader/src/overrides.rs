//! What a command or an option says about the job, which wins over what is read.

use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Overrides {
    /// Job keys, `contents` included. An empty value removes what was read from the issue.
    pub keys: Map<String, Value>,
}

impl Overrides {
    /// These, and on top of them the `later` ones.
    pub fn then(mut self, later: &Overrides) -> Overrides {
        // A null must stay, since it removes a key of the job that these are merged into.
        for (key, value) in &later.keys {
            match (self.keys.get_mut(key), value) {
                (Some(Value::Object(table)), Value::Object(more)) => table.extend(more.clone()),
                _ => _ = self.keys.insert(key.clone(), value.clone()),
            }
        }
        self
    }

    /// A repro that these bring is in the `job` already if it `has_repro`, with its repairs.
    pub(crate) fn apply_to(&self, job: &mut Map<String, Value>, has_repro: bool) {
        let mut keys = self.keys.clone();
        let is_same_repro = has_repro && job.get("repro") == keys.get("repro");
        if let (Some(Value::Object(files)), Some(Value::String(main))) = (keys.get_mut("contents"), job.get("repro")) {
            files.retain(|name, _| !is_same_repro || name != main);
        }
        // A symptom that is given takes the place of one that was read, since the two may conflict.
        let gives_symptom = ["fails_with", "passes_with", "expect", "metric"]
            .iter()
            .any(|key| keys.get("check").is_some_and(|check| check.get(key).is_some()));
        if let Some(Value::Object(check)) = job.get_mut("check").filter(|_| gives_symptom) {
            check.retain(|key, _| key == "reported");
        }
        merge(job, &keys);
        job.retain(|_, value| ![Value::Null, json!(""), json!([]), json!({})].contains(value));
    }
}

/// Tables are merged key by key, and any other value is replaced.
pub fn merge(into: &mut Map<String, Value>, from: &Map<String, Value>) {
    for (key, value) in from {
        json_patch::merge(into.entry(key).or_insert(Value::Null), value);
    }
}
