//! How much disk the entries take, counting a file with several names once, as `du` does.
//!
//! An entry is walked when it is completed. What it may share with others is kept beside its manifest, so the total of
//! any set of entries takes no walk.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::files::Footprint;

pub const MANIFEST: &str = "manifest.json";
const RECORD: &str = "footprint.json";

#[derive(Serialize, Deserialize)]
struct Record {
    /// A copy of the cache has other inodes.
    folder_inode: u64,
    /// An older version of Bisectrix changes an entry and its manifest, and leaves this file as it was.
    manifest_bytes: u64,
    footprint: Footprint,
}

/// Walks an entry, apart from the two files that describe it.
pub fn measure(folder: &Path) -> Footprint {
    Footprint::of(folder, &[folder.join(MANIFEST), folder.join(RECORD)])
}

pub fn record(folder: &Path, footprint: &Footprint, manifest_bytes: u64) -> io::Result<()> {
    let record = Record { folder_inode: folder.metadata()?.ino(), manifest_bytes, footprint: footprint.clone() };
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(&record)?)?;
    file.persist(folder.join(RECORD))?;
    Ok(())
}

/// An entry without a record that fits it is walked, once.
pub fn recorded(folder: &Path, manifest_bytes: u64) -> Footprint {
    let read = || {
        let record: Record = serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
        let fits = record.folder_inode == folder.metadata().ok()?.ino() && record.manifest_bytes == manifest_bytes;
        fits.then_some(record.footprint)
    };
    let mut footprint = read().unwrap_or_else(|| {
        let footprint = measure(folder);
        // On a full disk it is walked again the next time.
        let _ = record(folder, &footprint, manifest_bytes);
        footprint
    });
    let descriptions = [MANIFEST, RECORD].into_iter().filter_map(|name| folder.join(name).metadata().ok());
    footprint.own_bytes += descriptions.map(|file| file.blocks() * 512).sum::<u64>();
    footprint
}

/// The disk that a set of entries takes.
#[derive(Default)]
pub struct Usage {
    pub bytes: u64,
    entries: HashMap<String, Footprint>,
    /// How many of the entries have each linked file, by its inode.
    holders: HashMap<u64, u32>,
}

impl Usage {
    pub fn add(&mut self, name: &str, footprint: Footprint) {
        self.bytes += footprint.own_bytes;
        for (inode, bytes) in &footprint.linked {
            let holders = self.holders.entry(*inode).or_default();
            self.bytes += if *holders == 0 { *bytes } else { 0 };
            *holders += 1;
        }
        self.entries.insert(name.to_owned(), footprint);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(footprint) = self.entries.remove(name) else { return };
        let mut freed = footprint.own_bytes;
        for (inode, bytes) in footprint.linked {
            let holders = self.holders.entry(inode).or_insert(1);
            *holders -= 1;
            freed += if *holders == 0 { bytes } else { 0 };
        }
        self.bytes = self.bytes.saturating_sub(freed);
    }
}
