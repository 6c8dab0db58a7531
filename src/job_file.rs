//! Reads a job, and the files that it names, from a job file or from options.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use bisectrix_engine::input::{self, InputError};
use bisectrix_engine::job::{Check, Content, Explain, JobRequest, MAX_FILE_BYTES, MAX_FILES, Pick, ToolchainChoice};
use bisectrix_engine::refuse;
use bisectrix_engine::toolchain::Recipe;
use serde_json::json;

use crate::arguments::{CheckArguments, JobArguments, SearchArguments};

pub const JOB_FILE: &str = "bisect.toml";

/// For an argument that is otherwise a toolchain's name.
pub fn names_a_job(argument: &str) -> bool {
    argument.ends_with(".toml") || Path::new(argument).join(JOB_FILE).exists()
}

pub fn read_text(file: &Path) -> Result<String, InputError> {
    let bytes = read_bytes(file, MAX_FILE_BYTES)?;
    String::from_utf8(bytes).map_err(|_| InputError(format!("{} is not UTF-8 text; save it as UTF-8", file.display())))
}

fn read_bytes(file: &Path, room: usize) -> Result<Vec<u8>, InputError> {
    use std::io::Read;
    let mut bytes = Vec::new();
    match std::fs::File::open(file).and_then(|open| open.take(room as u64 + 1).read_to_end(&mut bytes)) {
        Ok(length) if length > room => {
            refuse!("with {}, the job's files pass the limit of {} MiB", file.display(), MAX_FILE_BYTES >> 20)
        }
        Ok(_) => Ok(bytes),
        Err(error) => refuse!("cannot read {}: {error}; check the path", file.display()),
    }
}

/// Makes a local repository's path mean the same from anywhere.
pub fn anchor_git(recipe: &mut Recipe, folder: &Path) {
    let anchored = |path: &str| {
        let path = match (path.strip_prefix("~/"), dirs::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folder.join(path),
        };
        path.canonicalize().unwrap_or(path).to_string_lossy().into_owned()
    };
    recipe.git = recipe.local_git().map(anchored).or(recipe.git.take());
    for pin in &mut recipe.pins {
        if let Some(path) = pin.source().local_git() {
            pin.toolchain["git"] = anchored(path).into();
        }
    }
}

/// Options override the job file's keys.
pub fn load(arguments: &JobArguments) -> Result<JobRequest> {
    let path = &arguments.path;
    let (mut request, folder) = match &arguments.toolchain {
        Some(name) if !path.is_dir() && path.extension().is_none_or(|ending| ending != "toml") => {
            let repro = Some(path.to_string_lossy().into_owned());
            (JobRequest { toolchain: json!(name), repro, ..JobRequest::default() }, PathBuf::new())
        }
        _ => {
            let file = if path.is_dir() { path.join(JOB_FILE) } else { path.clone() };
            let is_toml = file.extension().is_none_or(|ending| ending == "toml");
            let advice = if is_toml { "" } else { " (if it is the repro, add --toolchain NAME)" };
            let request: JobRequest =
                input::from_toml(&read_text(&file)?).with_context(|| format!("{}{advice}", file.display()))?;
            (request, file.parent().unwrap_or(Path::new("")).to_owned())
        }
    };
    apply(arguments, &mut request)?;
    with_files(request, folder)
}

/// What the options alone say, with the files that they name.
pub fn of_options(arguments: &JobArguments) -> Result<JobRequest> {
    let mut request = JobRequest { toolchain: json!(""), ..JobRequest::default() };
    apply(arguments, &mut request)?;
    with_files(request, PathBuf::new())
}

/// Reads the files that the request names, from `folder`.
pub fn with_files(mut request: JobRequest, folder: PathBuf) -> Result<JobRequest> {
    let mut files =
        Files { folder, contents: std::mem::take(&mut request.contents), origins: BTreeMap::new(), bytes: 0 };
    for toolchain in request.layers.iter_mut().map(|layer| &mut layer.toolchain).chain([&mut request.toolchain]) {
        if let ToolchainChoice::Recipe(mut recipe) = ToolchainChoice::read(toolchain)? {
            anchor_git(&mut recipe, &std::path::absolute(files.folder.join("."))?);
            recipe.helpers = recipe.helpers.iter().map(|helper| files.add_file(helper)).collect::<Result<_, _>>()?;
            *toolchain = serde_json::to_value(recipe)?;
        }
    }
    for control in &mut request.controls {
        control.repro = control.repro.take().map(|repro| files.add_file(&repro)).transpose()?;
    }
    request.patches = request.patches.iter().map(|patch| files.add_file(patch)).collect::<Result<_, _>>()?;
    request.lock = request.lock.map(|lock| files.add_file(&lock)).transpose()?;
    request.repro = request.repro.map(|repro| files.add_file(&repro)).transpose()?;
    request.check.expect = request.check.expect.map(|expect| files.add_file(&expect)).transpose()?;
    request.files = request.files.iter().map(|path| files.add(path)).collect::<Result<Vec<_>, _>>()?.concat();
    request.contents = files.contents;
    Ok(request)
}

fn apply(arguments: &JobArguments, request: &mut JobRequest) -> Result<()> {
    if let Some(name) = &arguments.toolchain {
        request.toolchain = json!(name);
    }
    if !arguments.flags.is_empty() {
        request.flags = arguments.flags.clone();
    }
    override_key(&mut request.title, &arguments.title);
    override_key(&mut request.lock, &arguments.lock);
    override_key(&mut request.reduce_time, &arguments.reduce_time);
    request.packages.extend(arguments.packages.clone());
    request.files.extend(arguments.files.clone());
    apply_search(&arguments.search, request)
}

pub fn apply_search(arguments: &SearchArguments, request: &mut JobRequest) -> Result<()> {
    let words: JobRequest = input::from_json(json!({
        "toolchain": null,
        "find": arguments.find.as_ref().map_or(json!(request.find), |find| json!(find)),
        "depth": arguments.depth.as_ref().map_or(json!(request.depth), |depth| json!(depth)),
    }))?;
    (request.find, request.depth) = (words.find, words.depth);
    override_key(&mut request.good, &arguments.good);
    override_key(&mut request.bad, &arguments.bad);
    override_key(&mut request.test, &arguments.test);
    override_key(&mut request.gpu, &arguments.gpu);
    override_key(&mut request.timeout, &arguments.timeout);
    override_key(&mut request.budget, &arguments.budget);
    override_key(&mut request.confidence, &arguments.confidence);
    override_key(&mut request.explain, &arguments.explain.clone().map(Explain::Words));
    request.patches.extend(arguments.patches.clone());
    request.skip.extend(arguments.skip.clone());
    apply_check(&arguments.check, &mut request.check)
}

fn apply_check(arguments: &CheckArguments, check: &mut Check) -> Result<()> {
    // A job file's paths start from its folder, and a typed one from the user's.
    let expect = arguments.expect.as_ref().map(std::path::absolute).transpose()?;
    override_key(&mut check.expect, &expect.map(|path| path.to_string_lossy().into_owned()));
    override_key(&mut check.fails_with, &arguments.fails_with);
    override_key(&mut check.passes_with, &arguments.passes_with);
    override_key(&mut check.rtol, &arguments.rtol);
    override_key(&mut check.atol, &arguments.atol);
    override_key(&mut check.metric, &arguments.metric);
    override_key(&mut check.pick, &arguments.pick.clone().map(Pick::Word));
    override_key(&mut check.reported, &arguments.reported);
    Ok(())
}

fn override_key<T: Clone>(key: &mut Option<T>, option: &Option<T>) {
    *key = option.clone().or(key.take());
}

struct Files {
    folder: PathBuf,
    contents: BTreeMap<String, Content>,
    origins: BTreeMap<String, PathBuf>,
    bytes: usize,
}

impl Files {
    fn add_file(&mut self, path: &str) -> Result<String, InputError> {
        if self.folder.join(path).is_dir() {
            refuse!("{path} is a folder; name a file, and list folders in `files`");
        }
        Ok(self.add(path)?.concat())
    }

    /// Adds a file, or all the files of a folder, and returns their names in the job.
    fn add(&mut self, path: &str) -> Result<Vec<String>, InputError> {
        if self.contents.contains_key(path) && !self.origins.contains_key(path) {
            return Ok(vec![path.to_owned()]);
        }
        // A path inside the job's folder is kept. One outside it goes by its last part.
        let parts = || Path::new(path).components().filter(|part| *part != Component::CurDir);
        let is_inside = parts().all(|part| matches!(part, Component::Normal(_)));
        let name: PathBuf =
            if is_inside { parts().collect() } else { Path::new(path).file_name().into_iter().collect() };
        let root = self.folder.join(path);
        if !root.is_dir() {
            return Ok(vec![self.insert(&name, &root)?]);
        }
        let entries = walkdir::WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter();
        let mut names = Vec::new();
        for entry in entries.filter_entry(|entry| entry.file_name() != ".git") {
            let entry = entry.map_err(|error| InputError(format!("cannot read {path}: {error}")))?;
            if let (true, Ok(inner)) = (entry.file_type().is_file(), entry.path().strip_prefix(&root)) {
                names.push(self.insert(&name.join(inner), entry.path())?);
            }
        }
        Ok(names)
    }

    fn insert(&mut self, name: &Path, file: &Path) -> Result<String, InputError> {
        let (name, origin) = (name.to_string_lossy().into_owned(), file.canonicalize().unwrap_or(file.to_owned()));
        match self.origins.insert(name.clone(), origin.clone()) {
            Some(earlier) if earlier == origin => return Ok(name),
            Some(earlier) => {
                refuse!("{} and {} would both be named {name}; rename one", earlier.display(), origin.display())
            }
            None if self.origins.len() > MAX_FILES => refuse!("the job has more files than the limit of {MAX_FILES}"),
            None => {}
        }
        let bytes = read_bytes(file, MAX_FILE_BYTES - self.bytes)?;
        self.bytes += bytes.len();
        self.contents.insert(name.clone(), Content::from_bytes(bytes));
        Ok(name)
    }
}
