//! Puts what was found together as a job.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::components::{Vocabulary, is_platform, package_name};
use crate::document::{self, Part};
use crate::repro::{self, Repro};
use crate::versions::{self, Ends, Versions};
use crate::{Overrides, Thread, gpu, invocation, language, packages, symptom};

/// What an issue says, as a job.
#[derive(Debug, Clone)]
pub struct Reading {
    /// The job as `POST /api/v1/jobs` takes it, as far as it is known. Absent keys are left out.
    pub job: Map<String, Value>,
    /// The repro's language, as `julia`, `python`, `llvm-ir` or `wgsl`.
    pub language: Option<String>,
    pub(crate) versions: Versions,
    pub(crate) overrides: Overrides,
    repro: Option<Repro>,
    parts: std::sync::Arc<[Part]>,
    toolchains: Vec<String>,
    repository: Option<String>,
    mentions_julia: bool,
}

/// `toolchains` are the names that the server knows, and `repository` is the issue's own `owner/repo`.
pub fn read(thread: &Thread, toolchains: &[&str], repository: Option<&str>) -> Reading {
    let parts = document::parts(thread);
    let repro = repro::find(&parts);
    let mut reading = Reading {
        job: Map::new(),
        language: None,
        versions: Versions::default(),
        overrides: Overrides::default(),
        repro,
        parts: parts.into(),
        toolchains: toolchains.iter().map(|name| (*name).to_owned()).collect(),
        repository: repository.map(str::to_owned),
        mentions_julia: regex!(r"(?i)julia|\.jl\b")
            .is_match(&[thread.title, thread.body, repository.unwrap_or("")].join(" ")),
    };
    reading.assemble();
    reading
}

/// The components that an issue is probably about, the likeliest first.
fn hints(parts: &[Part], repro: Option<&Repro>, vocabulary: &Vocabulary, repository: Option<&str>) -> Vec<String> {
    let language = repro.map(|repro| repro.language.name);
    let texts = parts
        .iter()
        .filter_map(|part| if let Part::Prose(text) | Part::Shell(text) = part { Some(text) } else { None });
    let words =
        texts.flat_map(|text| regex!(r"[A-Za-z][\w-]*(?:\.jl)?").find_iter(text)).take(5000).map(|word| word.as_str());
    let home = repository.and_then(|repository| repository.rsplit('/').next());
    let names = home.into_iter().chain(words).chain(vocabulary.imports.iter().map(String::as_str));
    let by_language = language.and_then(|language| {
        [("llvm-ir", "llvm"), ("mlir", "llvm"), ("julia", "julia")].into_iter().find(|known| known.0 == language)
    });
    let mut hints: Vec<String> =
        names.filter_map(|name| vocabulary.component(name)).filter(|name| !is_platform(name)).collect();
    hints.extend(by_language.map(|(_, tool)| tool.to_owned()));
    // These are named in most reports, whatever is at fault.
    hints.sort_by_key(|hint| {
        ["julia", "python", "cuda", "rocm", "pypi:numpy", "BenchmarkTools.jl"].contains(&hint.as_str())
    });
    hints.retain(|hint| hint != "cuda" && hint != "python");
    if language == Some("julia") && vocabulary.imports.is_empty() {
        hints.insert(0, "julia".to_owned());
    }
    hints
}

impl Reading {
    /// Overrides win, and settle the questions that they answer.
    pub fn apply(&mut self, overrides: &Overrides) {
        merge(&mut self.overrides.keys, &overrides.keys);
        let named = overrides.keys.get("repro").and_then(Value::as_str);
        let pasted = named.and_then(|name| overrides.keys.get("contents")?.get(name)?.as_str());
        if let Some(name) = named.filter(|_| pasted.is_some()) {
            // A bare block has no language of its own, and takes that of the repro that it replaces.
            let known = language::of_file(name).or(self.repro.as_ref().map(|repro| repro.language));
            let contents = overrides.keys["contents"].as_object().into_iter().flatten();
            let files = contents.filter_map(|(name, text)| Some((name.clone(), text.as_str()?.to_owned()))).collect();
            self.repro = known.map(|language| Repro { main: name.to_owned(), language, files });
        }
        self.assemble();
    }

    pub(crate) fn toolchain(&self) -> Option<&str> {
        match (self.overrides.keys.get("toolchain"), &self.versions.suspects[..]) {
            (Some(chosen), _) => chosen.as_str(),
            (None, [only]) => Some(only),
            _ => None,
        }
    }

    /// The revisions given for the toolchain. Those of another component never carry over.
    pub(crate) fn ends(&self) -> Option<&Ends> {
        let toolchain = package_name(self.toolchain().unwrap_or(""));
        let own = self.versions.ends.iter().find(|(name, _)| package_name(name).eq_ignore_ascii_case(toolchain));
        own.map(|(_, ends)| ends).or(self.versions.ends.get(""))
    }

    fn find_versions(&self, imports: &BTreeSet<String>) -> Versions {
        let toolchains: Vec<&str> = self.toolchains.iter().map(String::as_str).collect();
        let is_julia = self.repro.as_ref().map_or(self.mentions_julia, |repro| repro.language.name == "julia");
        let vocabulary = Vocabulary { toolchains: &toolchains, imports, is_julia };
        let hints = hints(&self.parts, self.repro.as_ref(), &vocabulary, self.repository.as_deref());
        let chosen = self.overrides.keys.get("toolchain").and_then(Value::as_str);
        let mut versions = versions::find(&self.parts, &vocabulary, chosen, &hints);
        // NVRTC has the version of the CUDA toolkit that it ships in.
        if versions.suspects == ["cuda"] && (chosen == Some("nvrtc") || hints.iter().any(|hint| hint == "nvrtc")) {
            versions.ends.insert("nvrtc".to_owned(), versions.ends["cuda"].clone());
            versions.suspects = vec!["nvrtc".to_owned()];
        }
        versions
    }

    fn assemble(&mut self) {
        let imports = self.repro.as_ref().map(packages::imports).unwrap_or_default();
        self.versions = self.find_versions(&imports);
        let toolchain = self.toolchain();
        let language = self.repro.as_ref().map(|repro| repro.language.name);
        let needs_no_gpu =
            matches!(toolchain, Some("nvrtc" | "pocl")) || language == Some("julia") && imports.is_empty();
        let ends = self.ends().filter(|ends| ends.disputed.is_empty() && ends.unjudged.is_none());
        let invocation = invocation::find(&self.parts);
        let lock = packages::lock(&self.parts, &imports);
        let main = self.repro.as_ref().map(|repro| &repro.main);
        let mut contents = self.repro.as_ref().map(|repro| repro.files.clone()).unwrap_or_default();
        let files: Vec<String> = contents.keys().filter(|name| Some(*name) != main).cloned().collect();
        contents.extend(lock.iter().map(|(name, text)| ((*name).to_owned(), text.clone())));
        let keys = [
            ("toolchain", json!(toolchain)),
            ("good", json!(ends.and_then(|ends| ends.good.as_ref()))),
            ("bad", json!(ends.and_then(|ends| ends.bad.as_ref()))),
            ("repro", json!(main)),
            ("files", json!(files)),
            ("flags", json!(invocation.flags())),
            ("env", json!(invocation.env)),
            ("gpu", json!(gpu::find(&self.parts, &imports).filter(|_| !needs_no_gpu))),
            ("packages", json!(self.packages(&imports))),
            ("lock", json!(lock.map(|(name, _)| name))),
            ("check", json!(symptom::find(&self.parts, self.repro.as_ref()))),
            ("contents", json!(contents)),
        ];
        self.job = keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        merge(&mut self.job, &self.overrides.keys);
        self.job.retain(|_, value| ![Value::Null, json!(""), json!([]), json!({})].contains(value));
        self.language = language.map(str::to_owned);
    }

    fn packages(&self, imports: &BTreeSet<String>) -> Vec<String> {
        let toolchain = package_name(self.toolchain().unwrap_or(""));
        let with_version = |name: &String| {
            let known = [format!("{name}.jl"), format!("pypi:{name}")]
                .into_iter()
                .find_map(|component| self.versions.ends.get(&component));
            match known.and_then(|ends| ends.fixed.as_ref()) {
                Some(version) if bisectrix_engine::releases::looks_like_version(version) => format!("{name}@{version}"),
                Some(revision) => format!("{name}#{revision}"),
                None => name.clone(),
            }
        };
        imports.iter().filter(|name| !name.eq_ignore_ascii_case(toolchain)).map(with_version).collect()
    }
}

/// Tables are merged key by key, and any other value is replaced.
pub(crate) fn merge(into: &mut Map<String, Value>, from: &Map<String, Value>) {
    for (key, value) in from {
        json_patch::merge(into.entry(key).or_insert(Value::Null), value);
    }
}
