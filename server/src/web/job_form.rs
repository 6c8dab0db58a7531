//! The fields of the form for a new job, and the job's keys that they stand for.

use std::collections::BTreeMap;

use axum::extract::Multipart;
use axum::extract::multipart::MultipartError;
use bisectrix_engine::export::shell_line;
use bisectrix_engine::input::{self, InputError};
use bisectrix_engine::job::{Content, JobRequest};
use bisectrix_reader::{Overrides, Reading};
use serde_json::{Map, Value, json};

/// The job's keys that have a field of the same name, as plain text.
const PLAIN_FIELDS: [&str; 8] = ["title", "toolchain", "good", "bad", "depth", "gpu", "timeout", "repro"];
/// Every key of `[check]` has a field of the same name.
pub const CHECK_FIELDS: [&str; 8] =
    ["fails_with", "passes_with", "expect", "rtol", "atol", "metric", "pick", "reported"];

/// The field that it belongs beside, and the message.
pub type FieldError = (&'static str, String);

#[derive(Default)]
pub struct JobForm {
    pub fields: BTreeMap<String, String>,
    /// Uploaded, or read from the issue beside the repro.
    pub files: BTreeMap<String, Content>,
}

impl JobForm {
    pub async fn receive(mut sent: Multipart) -> Result<Self, MultipartError> {
        let mut form = JobForm::default();
        while let Some(field) = sent.next_field().await? {
            match (field.name().unwrap_or_default().to_owned(), field.file_name().map(str::to_owned)) {
                (_, Some(file)) if file.is_empty() => {}
                (_, Some(file)) => _ = form.files.insert(file, Content::from_bytes(field.bytes().await?.into())),
                (name, None) if name == "kept" => {
                    form.files.extend(serde_json::from_str::<(String, Content)>(&field.text().await?))
                }
                // A browser sends every line break as CRLF.
                (name, None) => form.set(&name, input::without_bom_or_crlf(&field.text().await?)),
            }
        }
        Ok(form)
    }

    pub fn value(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    pub fn is_blank(&self, field: &str) -> bool {
        self.value(field).trim().is_empty()
    }

    pub fn set(&mut self, field: &str, value: String) {
        self.fields.insert(field.to_owned(), value);
    }

    /// Fills the fields from a job's keys. A field that they say nothing of is left as it was typed.
    pub fn fill(&mut self, mut job: Map<String, Value>) {
        let mut files: BTreeMap<String, Content> =
            job.remove("contents").and_then(|files| serde_json::from_value(files).ok()).unwrap_or_default();
        self.fields.extend(
            PLAIN_FIELDS.iter().filter_map(|key| Some(((*key).to_owned(), job.remove(*key)?.as_str()?.to_owned()))),
        );
        if let Some(Content::Text(code)) = files.remove(self.value("repro")) {
            self.set("code", code);
        }
        if let Some(Value::Array(flags)) = job.remove("flags") {
            self.set("flags", shell_line(flags.iter().filter_map(Value::as_str)));
        }
        if let Some(Value::Array(packages)) = job.remove("packages") {
            self.set("packages", packages.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
        }
        if let Some(Value::Object(check)) = job.get_mut("check") {
            self.fill_check(check);
        }
        job.retain(|key, value| key != "files" && *value != json!({}));
        if let Some(more) = toml::to_string(&job).ok().filter(|_| !job.is_empty()) {
            self.set("more", more);
        }
        self.files.extend(files);
    }

    /// Leaves in `check` what would lose its line breaks in a field of one line.
    fn fill_check(&mut self, check: &mut Map<String, Value>) {
        check.retain(|key, value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let fits = key == "reported" || !text.contains('\n');
            if fits && !value.is_null() {
                self.set(key, text);
            }
            !fits
        });
    }

    /// The job as it was typed. If it came from an issue, what was typed overrides the readings.
    pub fn job(&self, reading: Option<Reading>) -> Result<JobRequest, FieldError> {
        let typed = self.request()?;
        let Some(mut reading) = reading.filter(|_| !typed.has_recipe()) else { return Ok(typed) };
        let as_read: Result<JobRequest, _> = input::from_json(Value::Object(reading.job.clone()));
        let (as_read, keys) = (json!(as_read.unwrap_or_default()), json!(typed));
        let mut changed = merge_patch(&as_read, &keys);
        // A repro that was edited is run as it is, with none of the other blocks.
        if changed.contains_key("contents") || changed.contains_key("repro") {
            return Ok(typed);
        }
        changed.remove("files");
        reading.apply(&Overrides { keys: changed });
        let rehearsed = reading.rehearsed().ok().and_then(|keys| input::from_json(Value::Object(keys)).ok());
        Ok(rehearsed.unwrap_or(typed))
    }

    /// Only what says which revisions would be tried, which is known before the form is complete.
    pub fn revisions(&self) -> Option<JobRequest> {
        let mut keys = self.plain_keys().ok()?;
        keys.retain(|key, _| ["toolchain", "good", "bad", "test", "depth", "layers"].contains(&key.as_str()));
        input::from_json(Value::Object(keys)).ok()
    }

    /// Those of "Other keys", and over them those of the plain fields.
    fn plain_keys(&self) -> Result<Map<String, Value>, FieldError> {
        let mut keys: Map<String, Value> = input::from_toml(self.value("more")).map_err(|error| ("more", error.0))?;
        for key in PLAIN_FIELDS.into_iter().filter(|key| !self.is_blank(key)) {
            let value = json!(self.value(key).trim());
            match keys.get_mut(key).and_then(Value::as_object_mut) {
                Some(recipe) => recipe.insert("extends".into(), value),
                None => keys.insert(key.to_owned(), value),
            };
        }
        Ok(keys)
    }

    fn check_value(&self, key: &'static str) -> Result<Value, FieldError> {
        let text = self.value(key);
        Ok(match key {
            "rtol" | "atol" => {
                let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
                json!(number.ok_or((key, "Give a number, such as 1e-6.".to_owned()))?)
            }
            "pick" => text.trim().parse::<u32>().map_or(json!(text.trim()), |number| json!(number)),
            "expect" => json!(text.trim()),
            // A space at the edge of a regex is a part of it.
            _ => json!(text),
        })
    }

    fn request(&self) -> Result<JobRequest, FieldError> {
        let mut keys = self.plain_keys()?;
        if !keys.contains_key("toolchain") {
            return Err(("toolchain", "Choose the toolchain whose versions differ.".into()));
        }
        for key in CHECK_FIELDS.into_iter().filter(|key| !self.is_blank(key)) {
            if let Value::Object(check) = keys.entry("check").or_insert(json!({})) {
                check.insert(key.to_owned(), self.check_value(key)?);
            }
        }
        let mut request: JobRequest =
            input::from_json(Value::Object(keys)).map_err(|InputError(message)| ("more", message))?;
        request.flags.extend(shlex::split(self.value("flags")).ok_or(("flags", "A quote is not closed.".to_owned()))?);
        // A comma inside an entry is a part of it, as in `numpy>=1,<2`.
        let packages = self.value("packages").split_whitespace().map(|entry| entry.trim_matches(','));
        request.packages.extend(packages.filter(|entry| !entry.is_empty()).map(str::to_owned));
        request.contents.extend(self.files.clone());
        let uploads: Vec<&String> =
            self.files.keys().filter(|name| Some(*name) != request.check.expect.as_ref()).collect();
        if !self.is_blank("code") {
            let name = request
                .repro
                .clone()
                .ok_or(("repro", "Name the repro's file, with the ending that its language has.".to_owned()))?;
            request.contents.insert(name, Content::Text(self.value("code").to_owned()));
        } else if let (None, [only]) = (&request.repro, &uploads[..]) {
            request.repro = Some((*only).clone());
        }
        if let Some(name) = request.check.expect.as_ref().filter(|name| !request.contents.contains_key(*name)) {
            return Err(("expect", format!("No file is named {name}. Upload it under Files.")));
        }
        Ok(request)
    }
}

/// The keys that, merged into `from`, give `to`.
fn merge_patch(from: &Value, to: &Value) -> Map<String, Value> {
    let names = [from, to].into_iter().flat_map(|table| table.as_object().into_iter().flat_map(Map::keys));
    let change = |name: &String| match (&from[name], &to[name]) {
        (old @ Value::Object(_), new @ Value::Object(_)) => Value::Object(merge_patch(old, new)),
        (_, new) => new.clone(),
    };
    names.filter(|name| from[*name] != to[*name]).map(|name| (name.clone(), change(name))).collect()
}

/// The field that one of the engine's messages is about.
pub fn field_of(message: &str) -> &'static str {
    let place = |key: &'static str| Some((message.find(&format!("`check.{key}`"))?, key));
    let of_check = CHECK_FIELDS.into_iter().filter_map(place).min().map(|(_, key)| key);
    let keys = ["title", "good", "bad", "gpu", "timeout", "flags", "packages"];
    let named = keys.into_iter().find(|key| message.contains(&format!("`{key}`")));
    of_check.or(named).unwrap_or(match message {
        _ if message.starts_with("unknown toolchain") => "toolchain",
        _ if message.contains("`repro`") || message.starts_with("the file `") => "code",
        _ if message.contains("file") => "files",
        _ => "more",
    })
}
