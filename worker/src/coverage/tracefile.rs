//! Reads which lines were executed, from an LCOV tracefile or from gcov's JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, ErrorKind, Read};

use bisectrix_engine::task::Lines;
use serde::Deserialize;

/// More than this says little of any one commit, and would swell the job's evidence.
const MOST_RANGES: usize = 100_000;
/// The tracefile comes from a user's script, and is read outside the sandbox.
const MOST_BYTES_IN_A_LINE: usize = 32 << 20;
const MOST_BYTES_HELD: usize = 128 << 20;
const BYTES_FOR_A_FILE: usize = 200;
const BYTES_FOR_A_LINE: usize = 10;

#[derive(Default)]
pub struct Executed {
    by_path: BTreeMap<String, BTreeSet<u32>>,
    bytes_held: usize,
}

/// gcov prints one of these on a line for each object file.
#[derive(Deserialize)]
struct GcovObject {
    #[serde(default)]
    current_working_directory: String,
    files: Vec<GcovFile>,
}

#[derive(Deserialize)]
struct GcovFile {
    file: String,
    lines: Vec<GcovLine>,
}

#[derive(Deserialize)]
struct GcovLine {
    line_number: u32,
    count: f64,
}

impl Executed {
    /// Fails with `FileTooLarge` past the limits.
    pub fn read(mut text: impl BufRead) -> io::Result<Self> {
        let (mut executed, mut file) = (Executed::default(), String::new());
        loop {
            let mut line = Vec::new();
            match text.by_ref().take(MOST_BYTES_IN_A_LINE as u64).read_until(b'\n', &mut line)? {
                0 => return Ok(executed),
                MOST_BYTES_IN_A_LINE => {
                    return Err(io::Error::new(ErrorKind::FileTooLarge, "it has a line of over 32 MiB"));
                }
                _ => {}
            }
            let line = String::from_utf8_lossy(line.trim_ascii());
            if let Some(path) = line.strip_prefix("SF:") {
                file = plain_path(path);
            } else if let Some(record) = line.strip_prefix("DA:") {
                let mut fields = record.split(',').map(|field| field.trim().parse::<f64>());
                if let (Some(Ok(number)), Some(Ok(1.0..))) = (fields.next(), fields.next()) {
                    executed.add(&file, [number as u32])?;
                }
            } else if let Ok(GcovObject { current_working_directory: folder, files }) = serde_json::from_str(&line) {
                for GcovFile { file, lines } in files {
                    let path = plain_path(&std::path::Path::new(&folder).join(file).to_string_lossy());
                    executed.add(&path, lines.iter().filter(|line| line.count > 0.0).map(|line| line.line_number))?;
                }
            }
        }
    }

    fn add(&mut self, path: &str, lines: impl IntoIterator<Item = u32>) -> io::Result<()> {
        let mut lines = lines.into_iter().peekable();
        if !path.is_empty() && !path.starts_with("/usr/") && !path.contains("/.tools/") && lines.peek().is_some() {
            let known = self.by_path.entry(path.to_owned()).or_default();
            self.bytes_held += if known.is_empty() { BYTES_FOR_A_FILE + path.len() } else { 0 };
            self.bytes_held += lines.filter(|line| known.insert(*line)).count() * BYTES_FOR_A_LINE;
        }
        if self.bytes_held > MOST_BYTES_HELD {
            return Err(io::Error::new(ErrorKind::FileTooLarge, "its executed lines take over 128 MiB of memory"));
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.by_path.values().map(BTreeSet::len).sum()
    }

    pub fn without(self, baseline: &Executed) -> Lines {
        let (mut lines, mut room) = (Lines::new(), MOST_RANGES);
        for (path, own) in self.by_path {
            let common = baseline.by_path.get(&path);
            let own: Vec<u32> =
                own.into_iter().filter(|line| common.is_none_or(|lines| !lines.contains(line))).collect();
            let runs = own.chunk_by(|line, next| line + 1 == *next).take(room);
            let ranges: Vec<(u32, u32)> = runs.map(|run| (run[0], run[run.len() - 1])).collect();
            room -= ranges.len();
            if !ranges.is_empty() {
                lines.insert(path, ranges);
            }
        }
        lines
    }
}

/// Without `.` and `..`, which a build in a folder of its own leaves in its paths.
fn plain_path(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}

#[test]
fn both_formats_give_the_lines_that_only_the_repro_executes() {
    let smoke = "TN:\r\nSF:/work/build/../src/gen.c\r\nDA:3,9\r\nDA:4,0\r\nend_of_record\r\n";
    let repro = concat!(
        "SF:./lib/fold.c\nDA:7,1,checksum\nDA:8,2\nDA:9,0\nDA:11,1e+06\nend_of_record\nSF:/usr/include/stdio.h\nDA:1,1\n",
        r#"{"current_working_directory": "/work/build", "files": [{"file": "../src/gen.c", "lines": ["#,
        r#"{"line_number": 3, "count": 1}, {"line_number": 4, "count": 5}, {"line_number": 5, "count": 0}]}]}"#,
    );
    let [smoke, repro] = [smoke, repro].map(|text| Executed::read(text.as_bytes()).unwrap());
    let expected = [("/work/src/gen.c".to_owned(), vec![(4, 4)]), ("lib/fold.c".to_owned(), vec![(7, 8), (11, 11)])];
    assert_eq!(repro.without(&smoke), expected.into());
}

#[test]
fn a_tracefile_past_the_limits_is_refused_before_it_is_read_whole() {
    let endless = io::BufReader::new(io::repeat(b'x'));
    assert!(Executed::read(endless).is_err_and(|error| error.to_string().contains("a line of over")));
    let mut nearly_full = Executed { bytes_held: MOST_BYTES_HELD - 1000, ..Executed::default() };
    assert!(nearly_full.add("fold.c", [7; 500]).is_ok() && nearly_full.add("fold.c", 0..500).is_err());
}
