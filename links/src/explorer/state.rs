//! What Compiler Explorer calls a client state. Other programs write these too, so any field may be missing or null.

use std::io::Read;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use bisectrix_reader::MOST_TEXT_BYTES;
use flate2::read::ZlibDecoder;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct State(Value);

/// An editor, or a file of a project.
pub struct Source {
    pub name: Option<String>,
    pub language: String,
    pub text: String,
    pub panes: Vec<Pane>,
}

/// One compiler's settings.
pub struct Pane {
    pub compiler: String,
    pub options: String,
    /// Chosen from the pane's menu of overrides.
    pub target: Option<String>,
    pub standard: Option<String>,
}

impl State {
    /// The site takes both alphabets of base64, with or without padding, around JSON that may be deflated.
    pub fn decode(encoded: &str) -> Option<Self> {
        let bytes = BASE64.decode(encoded.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()?;
        let inflated = ZlibDecoder::new(&bytes[..]).take(MOST_TEXT_BYTES as u64);
        serde_json::from_slice(&bytes).or_else(|_| serde_json::from_reader(std::io::BufReader::new(inflated))).ok()
    }

    pub fn sources(&self) -> impl Iterator<Item = Source> {
        let editors = items(&self.0["sessions"]).map(|session| Source {
            name: text(&session["filename"]),
            language: text(&session["language"]).unwrap_or_default(),
            text: text(&session["source"]).unwrap_or_default(),
            panes: panes(session),
        });
        let projects = items(&self.0["trees"]).flat_map(move |tree| {
            let included = items(&tree["files"]).filter(|file| file["isIncluded"] == true);
            included.map(move |file| self.project_file(tree, file))
        });
        // A project comes first, since its files include each other by name.
        projects.chain(editors)
    }

    fn project_file(&self, tree: &Value, file: &Value) -> Source {
        let editor = items(&self.0["sessions"]).find(|session| session["id"] == file["editorId"]);
        let open = editor.filter(|_| file["isOpen"] == true).and_then(|editor| text(&editor["source"]));
        Source {
            name: text(&file["filename"]),
            language: text(&tree["compilerLanguageId"]).unwrap_or_default(),
            text: open.or_else(|| text(&file["content"])).unwrap_or_default(),
            panes: if file["isMainSource"] == true && tree["isCMakeProject"] != true {
                panes(tree)
            } else {
                Vec::new()
            },
        }
    }
}

fn panes(owner: &Value) -> Vec<Pane> {
    let executors = items(&owner["executors"]).map(|executor| &executor["compiler"]);
    let panes = items(&owner["compilers"]).chain(items(&owner["conformanceview"]["compilers"])).chain(executors);
    let read = |pane: &Value| {
        let chosen = |name: &str| text(&items(&pane["overrides"]).find(|chosen| chosen["name"] == name)?["value"]);
        Some(Pane {
            compiler: text(&pane["id"]).or_else(|| text(&pane["compilerId"]))?,
            options: text(&pane["options"]).unwrap_or_default(),
            target: chosen("arch"),
            standard: chosen("stdver"),
        })
    };
    panes.filter_map(read).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}
