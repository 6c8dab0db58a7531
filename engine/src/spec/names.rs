//! The rules for names in a job: of files, variables, revisions, packages and GPUs.

use std::collections::BTreeMap;

use super::input::{self, InputError};
use crate::refuse;

pub const GPU_VENDORS: [&str; 4] = ["nvidia", "amd", "intel", "apple"];

/// A name that stays inside the job's folder.
pub fn check_file_name(name: &str) -> Result<(), InputError> {
    let plain_part = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= 255;
    if name.len() > 1024 || name.contains(char::is_control) || !name.split('/').all(plain_part) {
        refuse!("the file name {name:?} is not allowed; use a relative path without `.` or `..` parts");
    }
    Ok(())
}

pub fn check_environment(env: &BTreeMap<String, String>) -> Result<(), InputError> {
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

pub fn revision_name(key: &str, name: &str) -> Result<String, InputError> {
    let name = name.trim();
    if name.is_empty() || name.len() > 255 || name.starts_with('-') || name.contains(char::is_control) {
        refuse!("`{key}` is {name:?}; give a release, tag, commit, branch or date");
    }
    Ok(name.to_owned())
}

/// `nvidia`, `nvidia:sm_90` or `any`, in lower case.
pub fn gpu_request(text: &str) -> Result<String, InputError> {
    let vendors = [&GPU_VENDORS[..], &["any"]].concat();
    let request = text.trim().to_lowercase();
    let (vendor, architecture) = request.split_once(':').unwrap_or((&request, "any"));
    if !vendors.contains(&vendor) {
        refuse!("unknown `gpu` {text:?}; {}", input::suggest(vendor, &vendors));
    }
    let plain = architecture.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !plain || !(1..=64).contains(&architecture.len()) || request.starts_with("any:") {
        refuse!("`gpu` is {text:?}; write an architecture as \"nvidia:sm_90\" or \"amd:gfx908\"");
    }
    Ok(request)
}

/// Git's own rule: without `://`, a colon before the first slash means ssh.
pub fn is_local_path(git: &str) -> bool {
    git.split('/').next().is_some_and(|first| !first.contains(':'))
}

pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Package indexes take `Foo_Bar` and `foo-bar` for one name.
pub fn same_package(one: &str, other: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
    plain(one) == plain(other)
}

/// The name in `NAME`, `NAME[EXTRA]`, `NAME@VERSION` or `NAME#REVISION`.
pub fn package_name(entry: &str) -> &str {
    entry.split(['@', '#', '[', '=', '<', '>', '~', '!']).next().unwrap_or_default()
}

/// The variable that holds a layer's prefix.
pub fn prefix_variable(layer: &str) -> String {
    format!("PREFIX_{}", layer.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}
