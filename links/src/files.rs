//! Files that are gathered within a job's limits.

use std::collections::BTreeMap;

use bisectrix_engine::job::{Content, MAX_FILE_BYTES, MAX_FILES, check_file_name};

use crate::failure::Failure;

/// What the limits still leave.
#[derive(Clone, Copy)]
pub struct Room {
    pub files: usize,
    pub bytes: usize,
}

impl Room {
    pub const WHOLE: Room = Room { files: MAX_FILES, bytes: MAX_FILE_BYTES };
}

pub struct Files {
    pub by_name: BTreeMap<String, Vec<u8>>,
    pub room: Room,
}

impl Files {
    pub fn within(room: Room) -> Self {
        Files { by_name: BTreeMap::new(), room }
    }

    pub fn add(&mut self, name: String, bytes: Vec<u8>) -> Result<(), Failure> {
        if check_file_name(&name).is_err() {
            return Err(Failure::Other("a file's name is not a plain relative path"));
        }
        self.room.files = self.room.files.checked_sub(1).ok_or(Failure::TooMany)?;
        self.room.bytes = self.room.bytes.checked_sub(bytes.len()).ok_or(Failure::TooLarge)?;
        self.by_name.insert(name, bytes);
        Ok(())
    }

    /// People pack a folder, and their commands run inside it.
    pub fn strip_top_folder(&mut self) {
        let first = self.by_name.keys().next().and_then(|name| name.split_once('/'));
        let Some(top) = first.map(|(top, _)| format!("{top}/")) else { return };
        if self.by_name.keys().all(|name| name.starts_with(&top)) {
            let files = std::mem::take(&mut self.by_name).into_iter();
            self.by_name = files.map(|(name, bytes)| (name[top.len()..].to_owned(), bytes)).collect();
        }
    }

    pub fn into_contents(self) -> Result<BTreeMap<String, Content>, Failure> {
        if self.by_name.is_empty() {
            return Err(Failure::Other("it holds no files"));
        }
        let mut folders = self.by_name.keys().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at]));
        if folders.any(|folder| self.by_name.contains_key(folder)) {
            return Err(Failure::Other("it has a file and a folder of the same name"));
        }
        Ok(self.by_name.into_iter().map(|(name, bytes)| (name, Content::from_bytes(bytes))).collect())
    }
}
