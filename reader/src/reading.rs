//! Puts what was found together as jobs: the text as it is written, and the other ways to read it.

use std::sync::Arc;

use bisectrix_engine::job::Content;
use bisectrix_engine::spec::MOST_READINGS;
use serde_json::{Map, Value, json};

use crate::choice::{Choice, distinct};
use crate::components::Vocabulary;
use crate::document::{self, Part};
use crate::invocation::Invocation;
use crate::linked::{self, Linked};
use crate::repro::Repro;
use crate::repro_choices::{Call, Repaired};
use crate::stack::Stack;
use crate::versions::{self, Versions};
use crate::{
    Overrides, Thread, check, gpu, hints, host_program, invocation, language, packages, repro_choices, stack, symptom,
    target,
};

pub type Keys = Map<String, Value>;

/// What an issue says, as a job.
#[derive(Debug, Clone)]
pub struct Reading {
    /// The job as `POST /api/v1/jobs` takes it, as far as the text tells it. Absent keys are left out.
    pub job: Keys,
    /// The repro's language, as `julia`, `python`, `llvm-ir` or `wgsl`.
    pub language: Option<String>,
    /// The jobs to rehearse, likeliest first.
    pub(crate) candidates: Vec<Choice<Keys>>,
    pub(crate) versions: Versions,
    pub(crate) overrides: Overrides,
    pub(crate) call: Call,
    pub(crate) source: Arc<Source>,
}

#[derive(Debug)]
pub(crate) struct Source {
    pub parts: Vec<Part>,
    pub linked: Vec<Linked>,
    pub toolchains: Vec<String>,
    repository: Option<String>,
    mentions_julia: bool,
}

/// `toolchains` are the names that the server knows, and `repository` is the issue's own `owner/repo`.
pub fn read(thread: &Thread, toolchains: &[&str], repository: Option<&str>) -> Reading {
    read_with_links(thread, &[], toolchains, repository)
}

/// As [`read`], with what the thread's links lead to.
pub fn read_with_links(thread: &Thread, linked: &[Linked], toolchains: &[&str], repository: Option<&str>) -> Reading {
    let mut parts = document::parts(thread);
    parts.extend(linked::parts(linked));
    let source = Source {
        parts,
        linked: linked.to_vec(),
        toolchains: toolchains.iter().map(|name| (*name).to_owned()).collect(),
        repository: repository.map(str::to_owned),
        mentions_julia: regex!(r"(?i)julia|\.jl\b")
            .is_match(&[thread.title, thread.body, repository.unwrap_or("")].join(" ")),
    };
    Reading::of(Arc::new(source), Overrides::default())
}

/// One way to read each part of the job.
#[derive(Clone, Copy, Default, PartialEq)]
struct Pick {
    repro: usize,
    stack: usize,
    invocation: usize,
    check: usize,
}

/// The ways to read the rest of a job, given its repro.
struct Around {
    repro: Option<Choice<Repro>>,
    stacks: Vec<Choice<Stack>>,
    invocations: Vec<Choice<Invocation>>,
    checks: Vec<Choice<Value>>,
    lock: Option<(&'static str, String)>,
}

impl Reading {
    /// Overrides win, and settle the questions that they answer.
    pub fn apply(&mut self, overrides: &Overrides) {
        *self = Reading::of(self.source.clone(), self.overrides.clone().then(overrides));
    }

    fn of(source: Arc<Source>, overrides: Overrides) -> Self {
        let parts = &source.parts;
        let mut written = repro_choices::as_written(parts, &source.linked);
        let pasted = pasted_repro(&overrides, written.first().map(|choice| &choice.value));
        let is_pasted = pasted.is_some();
        if let Some(pasted) = pasted {
            written = pasted.map(Choice::as_written).into_iter().collect();
        }
        let chosen = overrides.keys.get("toolchain").and_then(Value::as_str);
        let with_imports = |choice: &Choice<Repro>, subject| repro_choices::with_imports(choice.clone(), subject);
        let first = written.first().map(|choice| with_imports(choice, chosen).value);
        let versions = source.versions(first.as_ref(), chosen);
        let subject = chosen.or(versions.suspects.first().map(String::as_str));

        let uses_pytest = invocation::choices(parts, first.as_ref())[0].value.uses_pytest();
        let written = written.iter().map(|choice| with_imports(choice, subject));
        let Repaired { choices: repros, call } = repro_choices::repaired(written, parts, uses_pytest || is_pasted);
        let repros = repros.into_iter().take(MOST_READINGS);
        let mut all: Vec<Around> = repros.map(|repro| source.around(Some(repro), &versions, chosen)).collect();
        if all.is_empty() {
            all.push(source.around(None, &versions, chosen));
        }

        let keys = |pick: Pick, mends_command| source.keys(&all[pick.repro], pick, mends_command, &overrides);
        let mut job = keys(Pick::default(), false).value;
        // Ends that the text gives both ways round are a guess, which only the readings to be run hold.
        let ends = job.get("toolchain").and_then(Value::as_str).and_then(|name| versions.ends_of(name));
        if ends.is_some_and(|ends| ends.is_guessed && !ends.disputed.is_empty()) {
            job.retain(|key, _| !["good", "bad"].contains(&key.as_str()) || overrides.keys.contains_key(key));
        }
        let candidates = ranked(&all).into_iter().map(|pick| keys(pick, true)).chain([keys(Pick::default(), false)]);
        let mut candidates = distinct(candidates);
        // The GPU says where the job runs, which no reading may change.
        for candidate in &mut candidates {
            candidate.value.remove("gpu");
            candidate.value.extend(job.get("gpu").map(|gpu| ("gpu".to_owned(), gpu.clone())));
        }
        let language = all[0].repro.as_ref().map(|repro| repro.value.language.name.to_owned());
        Reading { job, language, candidates, versions, overrides, call, source }
    }
}

/// The repro that a command brings. The inner value is absent if its language is not known.
fn pasted_repro(overrides: &Overrides, replaced: Option<&Repro>) -> Option<Option<Repro>> {
    let name = overrides.keys.get("repro")?.as_str()?;
    let files: std::collections::BTreeMap<String, Content> =
        serde_json::from_value(overrides.keys.get("contents")?.clone()).ok()?;
    files.get(name)?;
    // A bare block has no language of its own, and takes that of the repro that it replaces.
    let language = language::of_file(name).or(replaced.map(|repro| repro.language));
    Some(language.map(|language| Repro { main: name.to_owned(), language, files }))
}

/// The text as written, then each part's second reading in turn, then each one's third, and then pairs of them.
fn ranked(all: &[Around]) -> Vec<Pick> {
    let base = Pick::default();
    let mut picks = vec![base];
    for rank in 1..MOST_READINGS {
        picks.extend([
            Pick { repro: rank, ..base },
            Pick { stack: rank, ..base },
            Pick { invocation: rank, ..base },
            Pick { check: rank, ..base },
        ]);
    }
    picks.extend([
        Pick { repro: 1, stack: 1, ..base },
        Pick { repro: 1, invocation: 1, ..base },
        Pick { repro: 1, stack: 2, ..base },
    ]);
    picks.retain(|pick| {
        all.get(pick.repro).is_some_and(|around| {
            pick.stack < around.stacks.len()
                && pick.invocation < around.invocations.len()
                && pick.check < around.checks.len()
        })
    });
    picks
}

impl Source {
    fn versions(&self, repro: Option<&Repro>, chosen: Option<&str>) -> Versions {
        let mut toolchains: Vec<&str> = self.toolchains.iter().map(String::as_str).collect();
        // Many errors of other compilers come from ptxas, but its recipe takes nothing but PTX.
        toolchains.retain(|name| *name != "ptxas" || repro.is_some_and(|repro| repro.language.name == "ptx"));
        let is_julia = repro.map_or(self.mentions_julia, |repro| repro.language.name == "julia");
        let imports = &repro.map(packages::imports).unwrap_or_default();
        let vocabulary = Vocabulary { toolchains: &toolchains, imports, is_julia };
        let hints = hints::find(&self.parts, repro, &vocabulary, self.repository.as_deref());
        versions::find(&self.parts, &vocabulary, chosen, hints, repro.and_then(Repro::host))
    }

    fn around(&self, repro: Option<Choice<Repro>>, versions: &Versions, chosen: Option<&str>) -> Around {
        let code = repro.as_ref().map(|repro| &repro.value);
        let imports = &code.map(packages::imports).unwrap_or_default();
        let lock = packages::lock(&self.parts, imports);
        let host = code.and_then(Repro::host);
        let is_wrong_result =
            symptom::is_wrong_result(&self.parts) && check::choices(&self.parts, code, false)[0].value.is_null();
        let has_lock = lock.is_some();
        let stacks = stack::choices(&stack::Clues { versions, host, imports, has_lock, is_wrong_result, chosen });
        let checks = check::choices(&self.parts, code, stacks[0].value.good.is_some());
        Around { invocations: invocation::choices(&self.parts, code), stacks, checks, lock, repro }
    }

    fn keys(&self, around: &Around, pick: Pick, mends_command: bool, overrides: &Overrides) -> Choice<Keys> {
        let (stack, check) = (&around.stacks[pick.stack], &around.checks[pick.check]);
        let mut repro = around.repro.clone();
        let mut invocation = around.invocations[pick.invocation].clone();
        let mut changed = [&stack.changed[..], &invocation.changed, &check.changed].concat();
        if let Some(repro) = &mut repro {
            changed.splice(..0, repro.changed.clone());
            let is_for_llvm = stack.value.toolchain.as_deref() == Some("llvm");
            if mends_command && is_for_llvm && !overrides.keys.contains_key("flags") {
                let mended = target::with_target(&invocation.value, &repro.value, &self.parts)
                    .or_else(|| host_program::with_run(&invocation.value, &repro.value, &self.parts));
                if let Some(mended) = mended {
                    changed.extend(mended.changed);
                    invocation.value = mended.value;
                }
            }
            if let Some(line) = &invocation.value.run_line {
                repro.value.prepend(&format!(
                    "{} RUN: {line}",
                    if repro.value.language.name == "llvm-ir" { ";" } else { "//" }
                ));
            }
        }
        let (repro, stack, invocation) = (repro.as_ref().map(|repro| &repro.value), &stack.value, &invocation.value);
        let imports = &repro.map(packages::imports).unwrap_or_default();
        let toolchain = stack.toolchain.as_deref();
        let gpu = gpu::find(&gpu::Clues { parts: &self.parts, repro, imports, invocation, toolchain });
        let mut contents = repro.map(|repro| repro.files.clone()).unwrap_or_default();
        let main = repro.map(|repro| &repro.main);
        let files: Vec<String> = contents.keys().filter(|name| Some(*name) != main).cloned().collect();
        let lock = around.lock.clone().filter(|_| stack.has_lock);
        contents.extend(lock.clone().map(|(name, text)| (name.to_owned(), Content::Text(text))));
        let mut packages = stack.packages.clone();
        if invocation.uses_pytest() && !imports.contains("pytest") {
            packages.push("pytest".to_owned());
        }
        let mut keys = json!({
            "toolchain": toolchain, "good": stack.good, "bad": stack.bad, "layers": stack.layers,
            "packages": packages, "lock": lock.map(|(name, _)| name), "gpu": gpu,
            "repro": main, "files": files, "contents": contents,
            "flags": invocation.flags(), "env": invocation.env, "check": check.value,
        });
        for layer in keys["layers"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            layer.retain(|_, value| !value.is_null());
        }
        let mut keys = keys.as_object_mut().map(std::mem::take).unwrap_or_default();
        overrides.apply_to(&mut keys, repro.is_some());
        Choice { value: keys, changed }
    }
}
