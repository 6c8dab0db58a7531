//! Orders version numbers, and finds the one that a name means.

use chrono::NaiveDate;

/// A piece of a version. The order of the variants is the order of `1.0rc1`, `1.0`, `1.0+cu118`, `1.0.post1`,
/// `1.0.1`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Development,
    Preview(String),
    End,
    Label(String),
    Post,
    Number(u64),
}

/// Sorts versions as numbers. `1.2` and `1.2.0` are equal.
pub fn version_key(version: &str) -> Vec<Part> {
    let mut parts = parts(version);
    let numbers = parts.iter().take_while(|part| matches!(part, Part::Number(_))).count();
    let zeros = parts[..numbers].iter().rev().take_while(|part| **part == Part::Number(0)).count();
    parts.drain(numbers - zeros..numbers);
    parts.push(Part::End);
    parts
}

/// What names a variant of a release, as `cu118` in `2.1+cu118`. A build's number, as in `24.1.0+1`, is no label.
pub fn label_of(version: &str) -> Option<&str> {
    version.split_once('+').map(|(_, label)| label).filter(|label| label.starts_with(char::is_alphabetic))
}

pub fn without_label(version: &str) -> &str {
    &version[..version.len() - label_of(version).map_or(0, |label| label.len() + 1)]
}

fn parts(version: &str) -> Vec<Part> {
    let label = label_of(version).map(|label| Part::Label(label.to_lowercase()));
    let version = without_label(version).trim_start_matches(['v', 'V']).to_lowercase();
    let pieces = version.as_bytes().chunk_by(|a, b| {
        a.is_ascii_digit() && b.is_ascii_digit() || a.is_ascii_alphabetic() && b.is_ascii_alphabetic()
    });
    pieces
        .filter(|piece| piece[0].is_ascii_alphanumeric())
        .map(|piece| match String::from_utf8_lossy(piece).as_ref() {
            "dev" => Part::Development,
            "post" => Part::Post,
            text => text.parse().map_or_else(|_| Part::Preview(text.to_owned()), Part::Number),
        })
        .chain(label)
        .collect()
}

/// A version, as opposed to a hash that happens to be all digits, a branch or a tag with a name.
pub fn looks_like_version(name: &str) -> bool {
    let name = name.trim_start_matches(['v', 'V']);
    name.starts_with(|c: char| c.is_ascii_digit())
        && (name.contains('.') || name.len() < 7 && name.bytes().all(|byte| byte.is_ascii_digit()))
        && !name.contains(['~', '^', '/'])
}

pub fn is_preview(version: &str) -> bool {
    parts(version).iter().any(|part| *part < Part::End)
}

/// The `X.Y` that a version begins with.
pub fn series_of(version: &str) -> Vec<Part> {
    parts(version).into_iter().take(2).collect()
}

/// The last second of a `YYYY-MM-DD` day, in UTC.
pub fn end_of_day(name: &str) -> Option<i64> {
    let day = NaiveDate::parse_from_str(name, "%Y-%m-%d").ok()?;
    Some(day.and_hms_opt(23, 59, 59)?.and_utc().timestamp())
}

/// The position of the version that `name` means: itself, or the newest of its series.
pub fn find_version(name: &str, versions: &[&str]) -> Option<usize> {
    let bare = name.trim_start_matches(['v', 'V']);
    let wanted = parts(name);
    if !looks_like_version(name) {
        return None;
    }
    let exact = versions.iter().position(|version| *version == bare);
    let newest_of_series = (0..versions.len())
        .filter(|&at| parts(versions[at]).starts_with(&wanted))
        .max_by_key(|&at| (!is_preview(versions[at]), version_key(versions[at])));
    exact.or(newest_of_series).or_else(|| versions.iter().position(|version| version_key(version) == version_key(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_numbers() {
        let ordered = "0.9 1.0.dev1 1.0a1 1.0.0rc2 1.0rc2+cpu 1.0 1.0+cpu 1.0.post1 1.0.0+1 1.0.1 1.9.4 1.10.0";
        let ordered: Vec<&str> = ordered.split(' ').collect();
        assert!(ordered.windows(2).all(|pair| version_key(pair[0]) < version_key(pair[1])));
        assert_eq!(version_key("v1.2"), version_key("1.2.0"));
    }

    #[test]
    fn a_series_means_its_newest_release() {
        let versions = ["1.1.1", "1.9.1", "1.9.4", "1.10.0", "1.10.4", "1.10.5rc1", "5.0"];
        let find = |name| find_version(name, &versions).map(|at| versions[at]);
        assert_eq!(find("1.9"), Some("1.9.4"));
        assert_eq!(find("1.1"), Some("1.1.1"));
        assert_eq!(find("v1.10"), Some("1.10.4"));
        assert_eq!(find("5.0.0"), Some("5.0"));
        assert_eq!(find("1.9.0"), None);
        assert_eq!(find("main"), None);
    }
}
