//! A job: as it is asked for ([`JobRequest`]), and checked and frozen ([`Job`]).

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::input::{self, InputError};
pub use crate::layers::{Control, JobLayer, LayerRequest};
use crate::refuse;
use crate::symptom::Rules;
use crate::toolchain::{Catalog, Recipe, Toolchain};

pub const MAX_FILES: usize = 1000;
pub const MAX_FILE_BYTES: usize = 32 << 20;
/// For flags and environment together. Linux refuses to start a program with much more.
const MAX_ARGUMENT_BYTES: usize = 100_000;
const MAX_SKIPS: usize = 1000;
const LONGEST_SECONDS: f64 = 366.0 * 86_400.0;

/// A job as a file or the API gives it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    /// A toolchain's name or, from admins only, a recipe.
    #[schema(value_type = ToolchainChoice)]
    pub toolchain: Value,
    pub repro: Option<String>,
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub good: Option<String>,
    pub bad: Option<String>,
    /// Give a verdict on this one revision, in place of a search.
    pub test: Option<String>,
    #[serde(default)]
    pub find: Find,
    #[serde(default)]
    pub depth: Depth,
    /// Libraries that the repro imports, as `NAME`, `NAME@VERSION` or `NAME#REVISION`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
    /// A file that fixes their versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<LayerRequest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Control>,
    pub gpu: Option<String>,
    /// Labels that a worker must have to run the repro.
    #[serde(default)]
    pub labels: Vec<String>,
    #[serde(default)]
    pub skip: Vec<String>,
    pub timeout: Option<String>,
    pub budget: Option<String>,
    pub confidence: Option<f64>,
    #[serde(default)]
    pub check: Check,
    /// The job's files, by name.
    #[serde(default)]
    pub contents: BTreeMap<String, Content>,
    /// Where to post the answer, as `owner/repo#12`.
    pub issue: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum ToolchainChoice {
    Name(String),
    Recipe(Box<Recipe>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Find {
    #[default]
    Cause,
    Fix,
    All,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    Release,
    Commit,
    #[default]
    Full,
}

/// What a right or a failing run looks like. Whatever is left out is learned from the two ends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    pub fails_with: Option<String>,
    pub passes_with: Option<String>,
    pub expect: Option<String>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub metric: Option<String>,
    /// `first`, `last`, `min`, `max`, `mean`, `median`, or a match's number from 1.
    pub pick: Option<Pick>,
    /// The error as someone reported it. The job stops if the bad end fails in some other way.
    pub reported: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a word or a match's number")]
pub enum Pick {
    Word(String),
    Number(u32),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected text or {\"base64\": …}")]
pub enum Content {
    Text(String),
    Binary { base64: String },
}

impl Content {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|error| Content::Binary { base64: BASE64.encode(error.as_bytes()) }, Content::Text)
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, base64::DecodeError> {
        match self {
            Content::Text(text) => Ok(text.as_bytes().into()),
            Content::Binary { base64 } => BASE64.decode(base64).map(Cow::from),
        }
    }
}

/// A checked job that holds everything it needs, so that later edits elsewhere cannot change it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub toolchain: Toolchain,
    pub repro: Option<String>,
    pub contents: BTreeMap<String, Content>,
    pub flags: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Absent: search back for one, or for a fix, the newest revision.
    pub good: Option<String>,
    /// Absent: the newest revision.
    pub bad: Option<String>,
    pub test: Option<String>,
    pub find: Find,
    pub depth: Depth,
    pub gpu: Option<String>,
    pub labels: Vec<String>,
    pub skip: Vec<String>,
    pub timeout_seconds: f64,
    pub budget_seconds: f64,
    pub confidence: f64,
    pub check: Check,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<JobLayer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controls: Vec<Control>,
}

impl ToolchainChoice {
    pub fn read(value: &Value) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Table {
            toolchain: Box<Recipe>,
        }
        match value {
            Value::String(name) => Ok(ToolchainChoice::Name(name.trim().to_owned())),
            Value::Object(_) => input::from_json(serde_json::json!({ "toolchain": value }))
                .map(|table: Table| ToolchainChoice::Recipe(table.toolchain)),
            _ => refuse!("`toolchain` must be a name or a table"),
        }
    }
}

impl JobRequest {
    /// Whether it brings scripts of its own, here or in a layer.
    pub fn has_recipe(&self) -> bool {
        self.toolchain.is_object() || self.layers.iter().any(|layer| layer.toolchain.is_object())
    }

    /// A recipe is called `name`, if there is one.
    pub(crate) fn choose(&self, value: &Value, name: Option<&str>, catalog: &Catalog) -> Result<Toolchain, InputError> {
        match ToolchainChoice::read(value)? {
            ToolchainChoice::Name(name) => catalog.get(&name),
            ToolchainChoice::Recipe(recipe) => {
                let name = name.map_or_else(|| Toolchain::name_for(&recipe), str::to_owned);
                let read = |file: &str| text_of(&self.contents, file).map(str::to_owned);
                catalog.complete(Toolchain::new(&name, *recipe, read)?)
            }
        }
    }

    pub fn freeze(self, catalog: &Catalog) -> Result<Job, InputError> {
        self.check_files()?;
        let toolchain = self.choose(&self.toolchain, None, catalog)?;
        let layers = self.freeze_layers(&toolchain, catalog)?;
        let controls = self.freeze_controls()?;
        self.check_arguments()?;
        let revision = |key, name: Option<String>| name.map(|name| revision_name(key, &name)).transpose();
        let is_test = self.test.is_some();
        let job = Job {
            toolchain,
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
            timeout_seconds: seconds("timeout", self.timeout.as_deref().unwrap_or("10m"))?,
            budget_seconds: seconds("budget", self.budget.as_deref().unwrap_or("12h"))?,
            confidence: self.confidence.unwrap_or(0.999),
            check: self.check,
            packages: self.packages.iter().map(|package| package.trim().to_owned()).collect(),
            lock: self.lock,
            layers,
            controls,
        };
        job.check_stack()?;
        if job.find == Find::Fix && job.bad.is_none() {
            refuse!("find = \"fix\" needs `bad`; name a revision where the repro fails");
        }
        if job.test.is_some() && job.good.is_none() && job.check.metric.is_some() {
            refuse!("`test` with a metric needs `good`; name a revision to compare with");
        }
        if !(0.5..=0.999_999).contains(&job.confidence) {
            refuse!("`confidence` is {}; give a number from 0.5 to 0.999999", job.confidence);
        }
        Rules::new(&job)?;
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
        match self
            .repro
            .iter()
            .chain(&self.files)
            .chain(&self.lock)
            .chain(of_controls)
            .find(|name| !self.contents.contains_key(*name))
        {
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

fn missing_file(name: &str) -> InputError {
    InputError(format!("the file `{name}` is missing; add it to `contents`"))
}

pub(crate) fn text_of<'a>(contents: &'a BTreeMap<String, Content>, name: &str) -> Result<&'a str, InputError> {
    match contents.get(name) {
        Some(Content::Text(text)) => Ok(text),
        Some(Content::Binary { .. }) => refuse!("`{name}` must be text; save it as UTF-8"),
        None => Err(missing_file(name)),
    }
}

/// A name that stays inside the job's folder.
pub fn check_file_name(name: &str) -> Result<(), InputError> {
    let plain_part = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= 255;
    if name.len() > 1024 || name.contains(char::is_control) || !name.split('/').all(plain_part) {
        refuse!("the file name {name:?} is not allowed; use a relative path without `.` or `..` parts");
    }
    Ok(())
}

pub(crate) fn check_environment(env: &BTreeMap<String, String>) -> Result<(), InputError> {
    for (name, value) in env {
        let plain = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !plain {
            refuse!("{name:?} is not a variable name; use letters, digits and underscores");
        }
        if value.contains('\0') {
            refuse!("the value of {name} contains a NUL character; remove it");
        }
    }
    Ok(())
}

pub(crate) fn revision_name(key: &str, name: &str) -> Result<String, InputError> {
    let name = name.trim();
    if name.is_empty() || name.len() > 255 || name.starts_with('-') || name.contains(char::is_control) {
        refuse!("`{key}` is {name:?}; give a release, tag, commit, branch or date");
    }
    Ok(name.to_owned())
}

fn seconds(key: &str, text: &str) -> Result<f64, InputError> {
    match humantime::parse_duration(text.trim()).map(|duration| duration.as_secs_f64()) {
        Ok(seconds) if seconds > 0.0 && seconds <= LONGEST_SECONDS => Ok(seconds),
        _ => refuse!("`{key}` is {text:?}; give a time of up to a year with its unit, as \"90s\", \"10m\" or \"2h\""),
    }
}

pub(crate) fn gpu_request(text: &str) -> Result<String, InputError> {
    const VENDORS: [&str; 5] = ["nvidia", "amd", "intel", "apple", "any"];
    let request = text.trim().to_lowercase();
    let (vendor, architecture) = request.split_once(':').unwrap_or((&request, "any"));
    if !VENDORS.contains(&vendor) {
        refuse!("unknown `gpu` {text:?}; {}", input::suggest(vendor, &VENDORS));
    }
    let plain = architecture.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !plain || !(1..=64).contains(&architecture.len()) || request.starts_with("any:") {
        refuse!("`gpu` is {text:?}; write an architecture as \"nvidia:sm_90\" or \"amd:gfx908\"");
    }
    Ok(request)
}
