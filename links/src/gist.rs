//! Gists, through GitHub's API.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use lazy_regex::regex_is_match;
use serde::Deserialize;

use crate::failure::Failure;
use crate::files::{Files, Room};
use crate::http::Http;

/// How much of a file is searched for the names of the others.
const SEARCHED_BYTES: usize = 1 << 16;

#[derive(PartialEq)]
pub struct Gist {
    pub id: String,
    pub revision: Option<String>,
    pub part: Part,
}

/// Which file a link points at.
#[derive(PartialEq)]
pub enum Part {
    Whole,
    /// What follows `#file-`.
    Anchor(String),
    /// A file's name.
    Raw(String),
}

#[derive(Deserialize)]
struct Listing {
    files: BTreeMap<String, Option<File>>,
    #[serde(default)]
    truncated: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    content: Option<String>,
    encoding: Option<String>,
    truncated: bool,
    size: usize,
    raw_url: String,
}

/// A link to one file gives that file and those that it needs, so that the reader takes no other for the repro.
pub async fn fetch(http: &Http<'_>, gist: &Gist) -> Result<Files, Failure> {
    let listing =
        list(http, gist).await.map_err(|failure| failure.if_missing("GitHub has no such gist or revision"))?;
    let mut listed: BTreeMap<_, _> = listing.files.into_iter().filter_map(|(name, file)| Some((name, file?))).collect();
    let chosen = match &gist.part {
        Part::Whole => None,
        Part::Anchor(anchor) => listed.keys().find(|name| letters(name) == letters(anchor)).cloned(),
        Part::Raw(name) if listed.contains_key(name) => Some(name.clone()),
        Part::Raw(_) => return Err(Failure::Other("the gist has no file of that name")),
    };
    if chosen.is_none() && listing.truncated {
        return Err(Failure::Other("the gist has more files than GitHub's API lists"));
    }
    let mut wanted: Vec<_> = listed
        .extract_if(.., |name, _| chosen.as_ref().is_none_or(|chosen| chosen == name || lists_packages(name)))
        .collect();
    let mut files = Files::within(Room::WHOLE);
    while let Some((name, file)) = wanted.pop() {
        let bytes = content(http, file, files.room.bytes).await?;
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SEARCHED_BYTES)]);
        wanted.extend(listed.extract_if(.., |other, _| mentions(&text, other)));
        files.add(name, bytes)?;
    }
    Ok(files)
}

async fn list(http: &Http<'_>, gist: &Gist) -> Result<Listing, Failure> {
    let latest = format!("{}/gists/{}", http.hosts.github_api, gist.id);
    let Some(revision) = &gist.revision else { return ask(http, &latest).await };
    match (ask(http, &format!("{latest}/{revision}")).await, &gist.part) {
        // A raw link may hold the hash of the file and not of a revision.
        (Err(failure), Part::Raw(name)) if failure.status().is_some() => {
            let listing = ask(http, &latest).await?;
            let file = listing.files.get(name).and_then(Option::as_ref);
            if file.is_some_and(|file| file.raw_url.contains(revision)) {
                return Ok(listing);
            }
            Err(Failure::Other("the file has changed since it was linked; link to a revision of the gist"))
        }
        (listing, _) => listing,
    }
}

/// A token without rights to gists, such as a workflow's, can be refused what anyone may read.
async fn ask(http: &Http<'_>, url: &str) -> Result<Listing, Failure> {
    let token = http.hosts.github_token.as_deref();
    match http.json(url, token).await {
        Err(failure) if token.is_some() && failure.status().is_some_and(|status| status.is_client_error()) => {
            http.json(url, None).await
        }
        listing => listing,
    }
}

async fn content(http: &Http<'_>, file: File, limit: usize) -> Result<Vec<u8>, Failure> {
    if file.size > limit {
        return Err(Failure::TooLarge);
    }
    match file.content.filter(|_| !file.truncated) {
        Some(content) if file.encoding.as_deref() == Some("base64") => {
            BASE64.decode(content.replace('\n', "")).map_err(|_| Failure::UnknownForm)
        }
        Some(content) => Ok(content.into_bytes()),
        None => match http.download(&file.raw_url, limit).await? {
            bytes if bytes.len() < file.size => Err(Failure::Other("GitHub gives only a part of one of its files")),
            bytes => Ok(bytes),
        },
    }
}

/// An anchor has the file's name in lower case, with dashes for its punctuation.
fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn lists_packages(name: &str) -> bool {
    regex_is_match!(r"^(?:(?:Project|Manifest).*\.toml|requirements.*\.txt)$", name)
}

fn mentions(text: &str, name: &str) -> bool {
    let imports = |module| ["import", "from"].iter().any(|word| text.contains(&format!("{word} {module}")));
    text.contains(name) || name.strip_suffix(".py").is_some_and(imports)
}
