//! The engine has no import cycle, between its folders or within one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Each may use only those before it. docs/architecture.md lists them in the same order.
const ORDER: [&str; 13] = [
    "text",
    "spec",
    "history",
    "task",
    "report",
    "watch",
    "answer",
    "search",
    "verdict",
    "evidence",
    "bisect",
    "stages",
    "investigation",
];

fn entries(folder: &Path) -> BTreeMap<String, PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path)).collect()
}

fn parts() -> BTreeMap<String, PathBuf> {
    let mut parts = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    parts.remove("lib");
    parts
}

/// The path itself, or every file under it.
fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() { entries(path).values().flat_map(|entry| files(entry)).collect() } else { vec![path.into()] }
}

/// What a file names right after `root::`, outside its comments and its tests.
fn named_under(root: &str, file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
    let path = Regex::new(&format!(r"[^$]\b{root}::(\w+|\*|\{{[^}}]*\}})")).unwrap();
    let mut names = BTreeSet::new();
    for found in path.captures_iter(&format!(" {code}")) {
        let items = found[1].trim_matches(['{', '}']).split(',').map(str::trim).filter(|item| !item.is_empty());
        names.extend(items.map(|item| item.split("::").next().unwrap().to_owned()));
    }
    names
}

#[test]
fn each_folder_uses_only_those_before_it() {
    for (part, path) in parts() {
        let at = ORDER.iter().position(|known| *known == part).unwrap_or_else(|| panic!("add {part} to ORDER"));
        for file in files(&path) {
            let is_nested = file.parent().and_then(Path::parent) == Some(&path);
            let allowed = &ORDER[..at + usize::from(is_nested)];
            // The macro `refuse!` belongs to `spec`, but Rust exports macros from the crate's root.
            for used in named_under("crate", &file).into_iter().filter(|name| name != "refuse") {
                assert!(allowed.contains(&used.as_str()), "{} may not use crate::{used}", file.display());
            }
        }
    }
}

/// What a file or an inner folder uses of the folder `part` that holds it.
fn siblings_used(part: &str, entry: &Path) -> BTreeSet<String> {
    if entry.is_file() {
        return named_under("super", entry);
    }
    let by_full_path = files(entry).into_iter().flat_map(|file| named_under(&format!("crate::{part}"), &file));
    by_full_path.chain(named_under("super", &entry.join("mod.rs"))).collect()
}

fn assert_no_cycle(part: &str, folder: &Path) {
    let mut entries = entries(folder);
    entries.remove("mod");
    let mut uses: BTreeMap<String, BTreeSet<String>> =
        entries.iter().map(|(name, entry)| (name.clone(), siblings_used(part, entry))).collect();
    let mut placed = BTreeSet::new();
    while let Some(next) = uses.iter().find(|(_, used)| used.is_subset(&placed)).map(|(name, _)| name.clone()) {
        uses.remove(&next);
        placed.insert(next);
    }
    assert!(uses.is_empty(), "in {part}, these are in a cycle, or use something of mod.rs: {uses:#?}");
    for (name, inner) in entries.iter().filter(|(_, entry)| entry.is_dir()) {
        assert_no_cycle(&format!("{part}::{name}"), inner);
    }
}

#[test]
fn the_files_of_a_folder_have_no_cycle() {
    for (part, path) in parts().into_iter().filter(|(_, path)| path.is_dir()) {
        assert_no_cycle(&part, &path);
    }
}
