//! A frozen job written out again, so that anyone can repeat it.

use std::sync::OnceLock;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};

use crate::job::{Check, Content, Depth, Find, Job, JobRequest, LayerRequest};
use crate::symptom::pattern;
use crate::toolchain::{Catalog, Toolchain};

fn is_built_in(toolchain: &Toolchain) -> bool {
    Catalog::built_in().get(&toolchain.name).is_ok_and(|known| known == *toolchain)
}

impl Job {
    /// The request that freezes to this job on any machine.
    pub fn to_request(&self) -> JobRequest {
        let mut contents = self.contents.clone();
        let mut spell_out = |toolchain: &Toolchain| {
            if is_built_in(toolchain) {
                return json!(toolchain.name);
            }
            contents.extend(toolchain.helpers.iter().map(|(name, text)| (name.clone(), Content::Text(text.clone()))));
            json!(toolchain.recipe)
        };
        let toolchain = spell_out(&self.toolchain);
        let stated = self.layers.iter().filter(|layer| !layer.implied || !is_built_in(&layer.toolchain));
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
            timeout: time(self.timeout_seconds, 600.0),
            budget: time(self.budget_seconds, 43_200.0),
            confidence: Some(self.confidence).filter(|&confidence| confidence != 0.999),
            check: self.check.clone(),
            contents,
            issue: None,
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
        let needs_file = !is_built_in(&self.toolchain)
            || !request.layers.is_empty()
            || !self.controls.is_empty()
            || self.check != (Check { reported: self.check.reported.clone(), ..Check::default() })
            || request.confidence.is_some();
        let Some(repro) = request.repro.as_ref().filter(|_| !needs_file && self.env.is_empty()) else {
            return "bisectrix run bisect.toml".to_owned();
        };
        let find = (self.find != Find::Cause).then(|| if self.find == Find::Fix { "fix" } else { "all" }.to_owned());
        let depth = (self.depth != Depth::Full)
            .then(|| if self.depth == Depth::Release { "release" } else { "commit" }.to_owned());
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
        ];
        let options = single.into_iter().filter_map(|(option, value)| Some([option, value.as_deref()?]));
        let lists = [("--package", &request.packages), ("--skip", &request.skip), ("--file", &request.files)];
        let lists =
            lists.into_iter().flat_map(|(option, values)| values.iter().map(move |value| [option, value.as_str()]));
        let flags = (!self.flags.is_empty()).then_some("--").into_iter().chain(self.flags.iter().map(String::as_str));
        let words = ["bisectrix", "run", "-t", &self.toolchain.name].into_iter().chain(options.chain(lists).flatten());
        shell_line(words.chain([repro.as_str()]).chain(flags))
    }
}

fn drop_credentials(value: &mut Value) {
    static CREDENTIALS: OnceLock<Regex> = OnceLock::new();
    match value {
        Value::String(text) => *text = pattern(&CREDENTIALS, r"(https?://)[^/@\s]+@").replace_all(text, "$1").into(),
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

/// Words as a shell would need them typed.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,+@".contains(c));
    let quoted = words
        .into_iter()
        .map(|word| if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or_default() });
    quoted.collect::<Vec<_>>().join(" ")
}
