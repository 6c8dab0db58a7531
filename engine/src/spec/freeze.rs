//! Checks a [`JobRequest`] and makes a [`Job`] of it.

use super::catalog::Catalog;
use super::check::CompiledCheck;
use super::content::{MAX_FILE_BYTES, MAX_FILES, missing_file, text_of};
use super::explain::{Explain, ExplainStep};
use super::input::InputError;
use super::job::{DEFAULT_BUDGET_SECONDS, DEFAULT_CONFIDENCE, DEFAULT_TIMEOUT_SECONDS, Find, Job};
use super::layers::check_stack;
use super::names::{check_environment, check_file_name, gpu_request, revision_name};
use super::request::JobRequest;
use super::title;
use crate::refuse;

/// For flags and environment together. Linux refuses to start a program with much more.
const MAX_ARGUMENT_BYTES: usize = 100_000;
const MAX_SKIPS: usize = 1000;
const LONGEST_SECONDS: f64 = 366.0 * 86_400.0;

impl JobRequest {
    /// Checks the request, and copies in all that it refers to.
    pub fn freeze(self, catalog: &Catalog) -> Result<Job, InputError> {
        self.freeze_for(catalog, check_stack)
    }

    /// A job that only builds its toolchain, and so needs no repro.
    pub fn freeze_for_builds(self, catalog: &Catalog) -> Result<Job, InputError> {
        self.freeze_for(catalog, |_| Ok(()))
    }

    fn freeze_for(
        mut self,
        catalog: &Catalog,
        check_stack: fn(&Job) -> Result<(), InputError>,
    ) -> Result<Job, InputError> {
        if let Some(rehearsal) = self.rehearsal.take() {
            let job = self.clone().freeze(catalog)?;
            return Ok(Job { rehearsal: Some(Box::new(rehearsal.freeze(&self, catalog)?)), ..job });
        }
        self.check_files()?;
        let toolchain = self.toolchain_from(&self.toolchain, None, catalog)?;
        let layers = self.freeze_layers(&toolchain, catalog)?;
        let controls = self.freeze_controls()?;
        self.check_arguments()?;
        let revision = |key, name: Option<String>| name.map(|name| revision_name(key, &name)).transpose();
        let is_test = self.test.is_some();
        let mut job = Job {
            toolchain,
            title: title::checked(self.title.as_deref())?,
            repro: self.repro,
            contents: self.contents,
            flags: self.flags,
            env: self.env,
            good: revision("good", self.good)?,
            bad: revision("bad", self.bad)?,
            test: revision("test", self.test)?,
            find: if is_test { Find::Cause } else { self.find },
            depth: self.depth,
            gpu: self.gpu.as_deref().map(gpu_request).transpose()?,
            labels: self.labels,
            skip: self.skip.iter().map(|name| revision_name("skip", name)).collect::<Result<_, _>>()?,
            timeout_seconds: seconds("timeout", self.timeout.as_deref(), DEFAULT_TIMEOUT_SECONDS)?,
            budget_seconds: seconds("budget", self.budget.as_deref(), DEFAULT_BUDGET_SECONDS)?,
            confidence: self.confidence.unwrap_or(DEFAULT_CONFIDENCE),
            check: self.check,
            packages: self.packages.iter().map(|package| package.trim().to_owned()).collect(),
            lock: self.lock,
            layers,
            controls,
            explain: self.explain.as_ref().map_or(Ok(ExplainStep::DEFAULT.into()), Explain::steps)?,
            reduce_seconds: self
                .reduce_time
                .as_deref()
                .map(|time| seconds("reduce_time", Some(time), 0.0))
                .transpose()?,
            patches: self.patches,
            rehearsal: None,
            watch: None,
        };
        check_stack(&job)?;
        if catalog.is_kept_whole(&job.toolchain) {
            job.toolchain.recipe.subsets.clear();
        }
        job.toolchain = job.toolchain.clone().narrowed_for(&job);
        job.layers.iter_mut().for_each(|layer| layer.toolchain.recipe.subsets.clear());
        if job.find == Find::Fix && job.bad.is_none() {
            refuse!("find = \"fix\" needs `bad`; name a revision where the repro fails");
        }
        if job.test.is_some() && job.good.is_none() && job.check.metric.is_some() {
            refuse!("`test` with a metric needs `good`; name a revision to compare with");
        }
        if !(0.5..=0.999_999).contains(&job.confidence) {
            refuse!("`confidence` is {}; give a number from 0.5 to 0.999999", job.confidence);
        }
        if let Some(name) = job.check.statistic().filter(|_| job.script(|recipe| &recipe.code).is_none()) {
            refuse!("`check.metric` names {name}, but the toolchain has no `code` to count that in; give a regex");
        }
        check_patches(&job)?;
        CompiledCheck::new(&job.check, &job.contents)?;
        Ok(job)
    }

    fn check_files(&self) -> Result<(), InputError> {
        if self.contents.len() > MAX_FILES {
            refuse!("the job has {} files; the limit is {MAX_FILES}", self.contents.len());
        }
        let mut total = 0;
        for (name, content) in &self.contents {
            check_file_name(name)?;
            match content.bytes() {
                Ok(bytes) => total += bytes.len(),
                Err(error) => refuse!("the base64 of `{name}` is not valid: {error}"),
            }
            let mut folders = name.match_indices('/').map(|(at, _)| &name[..at]);
            if let Some(folder) = folders.find(|folder| self.contents.contains_key(*folder)) {
                refuse!("`{folder}` is both a file and a folder; rename one of them");
            }
        }
        if total > MAX_FILE_BYTES {
            refuse!("the job's files hold {total} bytes; the limit is {} MiB", MAX_FILE_BYTES >> 20);
        }
        let of_controls = self.controls.iter().flat_map(|control| &control.repro);
        let mut named = self.repro.iter().chain(&self.files).chain(&self.lock).chain(of_controls);
        match named.find(|name| !self.contents.contains_key(*name)) {
            Some(name) => Err(missing_file(name)),
            None => Ok(()),
        }
    }

    fn check_arguments(&self) -> Result<(), InputError> {
        if self.flags.iter().any(|flag| flag.contains('\0')) {
            refuse!("a flag contains a NUL character; remove it");
        }
        let texts = self.flags.iter().chain(self.env.keys()).chain(self.env.values());
        if texts.map(|text| text.len() + 16).sum::<usize>() > MAX_ARGUMENT_BYTES {
            refuse!("`flags` and `env` are too long; the limit is {MAX_ARGUMENT_BYTES} bytes together");
        }
        if self.labels.len() > 16
            || self.labels.iter().any(|label| label.len() > 100 || label.contains(char::is_control))
        {
            refuse!("`labels` takes up to 16 labels of up to 100 printable characters");
        }
        if self.skip.len() > MAX_SKIPS {
            refuse!("`skip` has {} entries; the limit is {MAX_SKIPS}, so use A..B ranges", self.skip.len());
        }
        check_environment(&self.env)
    }
}

fn check_patches(job: &Job) -> Result<(), InputError> {
    let recipe = &job.toolchain.recipe;
    if !job.patches.is_empty() && recipe.library.is_none() && (recipe.git.is_none() || recipe.build.is_none()) {
        refuse!("`patches` need a toolchain that is built from source, and {} is not", job.toolchain.name);
    }
    for name in &job.patches {
        if !lazy_regex::regex_is_match!(r"(?m)^\u{feff}?(?:diff --git |\+\+\+ )", text_of(&job.contents, name)?) {
            refuse!("`patches`: {name} is not a patch; make it with `git diff` or `git format-patch`");
        }
    }
    Ok(())
}

fn seconds(key: &str, text: Option<&str>, default: f64) -> Result<f64, InputError> {
    let Some(text) = text else { return Ok(default) };
    match humantime::parse_duration(text.trim()).map(|duration| duration.as_secs_f64()) {
        Ok(seconds) if seconds > 0.0 && seconds <= LONGEST_SECONDS => Ok(seconds),
        _ => refuse!("`{key}` is {text:?}; give a time of up to a year with its unit, as \"90s\", \"10m\" or \"2h\""),
    }
}
