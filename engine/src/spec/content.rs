//! The files that a job brings.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::InputError;
use crate::refuse;

pub const MAX_FILES: usize = 1000;
pub const MAX_FILE_BYTES: usize = 32 << 20;
/// How much of each output stream a worker keeps, and so how long a file of expected output may be.
pub const KEPT_OUTPUT_BYTES: usize = 1 << 20;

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

pub fn missing_file(name: &str) -> InputError {
    InputError(format!("the file `{name}` is missing; add it to `contents`"))
}

pub fn text_of<'a>(contents: &'a BTreeMap<String, Content>, name: &str) -> Result<&'a str, InputError> {
    match contents.get(name) {
        Some(Content::Text(text)) => Ok(text),
        Some(Content::Binary { .. }) => refuse!("`{name}` must be text; save it as UTF-8"),
        None => Err(missing_file(name)),
    }
}
