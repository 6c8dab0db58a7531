//! What a report's links lead to. The reader does no I/O, so its caller opens them.

use std::collections::BTreeMap;

use bisectrix_engine::job::Content;

/// An attachment, a gist or a page of Compiler Explorer.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Linked {
    /// As the text has it.
    pub link: String,
    /// By their names in a job. An archive is unpacked.
    pub files: BTreeMap<String, Content>,
    /// How a page compiles its file, once for each compiler, as `clang-18.1.0 -O2 example.cu`.
    pub commands: Vec<String>,
    /// Why it could not be opened.
    pub error: Option<String>,
}
