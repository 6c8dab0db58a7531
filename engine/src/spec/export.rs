//! A frozen job written out again, so that anyone can repeat it.

use std::time::Duration;

use lazy_regex::regex;
use serde_json::{Value, json};

use super::catalog::Catalog;
use super::check::Check;
use super::content::Content;
use super::explain::Explain;
use super::job::{
    DEFAULT_BUDGET_SECONDS, DEFAULT_CONFIDENCE, DEFAULT_REDUCE_SECONDS, DEFAULT_TIMEOUT_SECONDS, Depth, Find, Job,
};
use super::request::{JobRequest, LayerRequest};
use super::toolchain::{Recipe, Toolchain};
use crate::text::shell_line;

impl Recipe {
    pub fn to_toml(&self) -> String {
        toml::to_string(&without_empties(json!(self))).unwrap_or_default()
    }
}

impl Job {
    fn is_built_in(&self, toolchain: &Toolchain) -> bool {
        Catalog::built_in().get(&toolchain.name).is_ok_and(|known| known.narrowed_for(self) == *toolchain)
    }

    /// The request that freezes to this job on any machine.
    pub fn to_request(&self) -> JobRequest {
        let mut contents = self.contents.clone();
        let mut spell_out = |toolchain: &Toolchain| {
            if self.is_built_in(toolchain) {
                return json!(toolchain.name);
            }
            contents.extend(toolchain.helpers.iter().map(|(name, text)| (name.clone(), Content::Text(text.clone()))));
            json!(toolchain.recipe)
        };
        let toolchain = spell_out(&self.toolchain);
        let stated = self.layers.iter().filter(|layer| !layer.implied || !self.is_built_in(&layer.toolchain));
        let layers = stated.map(|layer| LayerRequest {
            name: Some(layer.name.clone()),
            toolchain: spell_out(&layer.toolchain),
            good: layer.good.clone(),
            bad: layer.good.as_ref().and(layer.bad.clone()),
            version: layer.bad.clone().filter(|_| layer.good.is_none()),
        });
        let layers = layers.collect();
        let time = |seconds: f64, default: f64| {
            (seconds != default).then(|| humantime::format_duration(Duration::from_secs_f64(seconds)).to_string())
        };
        JobRequest {
            toolchain,
            title: self.title.clone(),
            repro: self.repro.clone(),
            files: self.contents.keys().filter(|name| Some(*name) != self.repro.as_ref()).cloned().collect(),
            flags: self.flags.clone(),
            env: self.env.clone(),
            good: self.good.clone(),
            bad: self.bad.clone(),
            test: self.test.clone(),
            find: self.find,
            depth: self.depth,
            packages: self.packages.clone(),
            lock: self.lock.clone(),
            layers,
            controls: self.controls.clone(),
            gpu: self.gpu.clone(),
            labels: Vec::new(),
            skip: self.skip.clone(),
            timeout: time(self.timeout_seconds, DEFAULT_TIMEOUT_SECONDS),
            budget: time(self.budget_seconds, DEFAULT_BUDGET_SECONDS),
            confidence: Some(self.confidence).filter(|&confidence| confidence != DEFAULT_CONFIDENCE),
            check: self.check.clone(),
            explain: Explain::words_for(&self.explain).map(Explain::Words),
            reduce_time: self.reduce_seconds.and_then(|seconds| time(seconds, DEFAULT_REDUCE_SECONDS)),
            patches: self.patches.clone(),
            contents,
            issue: None,
            rehearsal: None,
        }
    }

    /// A job file that holds its own files. A recipe's URLs lose any credentials.
    pub fn to_toml(&self) -> String {
        let mut keys = json!(self.to_request());
        for recipes in ["toolchain", "layers"] {
            drop_credentials(&mut keys[recipes]);
        }
        toml::to_string(&without_empties(keys)).unwrap_or_default()
    }

    /// A command that repeats the job in a folder with its files, or one that runs its job file where it needs one.
    pub fn command(&self) -> String {
        let request = self.to_request();
        let needs_file = !self.is_built_in(&self.toolchain)
            || !request.layers.is_empty()
            || !self.controls.is_empty()
            || self.check != (Check { reported: self.check.reported.clone(), ..Check::default() })
            || request.confidence.is_some();
        let Some(repro) = request.repro.as_ref().filter(|_| !needs_file && self.env.is_empty()) else {
            return "bisectrix run bisect.toml".to_owned();
        };
        let find = match self.find {
            Find::Cause => None,
            Find::Fix => Some("fix".to_owned()),
            Find::All => Some("all".to_owned()),
        };
        let depth = match self.depth {
            Depth::Full => None,
            Depth::Release => Some("release".to_owned()),
            Depth::Commit => Some("commit".to_owned()),
        };
        let single = [
            ("--good", &request.good),
            ("--bad", &request.bad),
            ("--test", &request.test),
            ("--find", &find),
            ("--depth", &depth),
            ("--lock", &request.lock),
            ("--gpu", &request.gpu),
            ("--timeout", &request.timeout),
            ("--budget", &request.budget),
            ("--explain", &Explain::words_for(&self.explain).filter(|_| !self.explain.is_empty())),
            ("--reduce-time", &request.reduce_time),
        ];
        let lists = [
            ("--package", &request.packages),
            ("--skip", &request.skip),
            ("--file", &request.files),
            ("--patch", &request.patches),
        ];
        let mut words = vec!["bisectrix", "run", "-t", &self.toolchain.name];
        for (option, value) in single {
            if let Some(value) = value {
                words.extend([option, value]);
            }
        }
        for (option, values) in lists {
            for value in values {
                words.extend([option, value]);
            }
        }
        words.push(repro);
        if !self.flags.is_empty() {
            words.push("--");
            words.extend(self.flags.iter().map(String::as_str));
        }
        shell_line(words)
    }
}

fn drop_credentials(value: &mut Value) {
    match value {
        Value::String(text) => *text = regex!(r"(https?://)[^/@\s]+@").replace_all(text, "$1").into(),
        Value::Array(items) => items.iter_mut().for_each(drop_credentials),
        Value::Object(table) => table.values_mut().for_each(drop_credentials),
        _ => {}
    }
}

/// TOML has no null.
fn without_empties(value: Value) -> Value {
    let is_empty = |value: &Value| [Value::Null, json!([]), json!({})].contains(value);
    match value {
        Value::Array(items) => items.into_iter().map(without_empties).collect(),
        Value::Object(table) => {
            let entries = table.into_iter().map(|(key, value)| (key, without_empties(value)));
            entries.filter(|(_, value)| !is_empty(value)).collect()
        }
        other => other,
    }
}
