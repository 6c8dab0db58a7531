//! Reads which lines were executed, from an LCOV tracefile or from gcov's JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};

use bisectrix_engine::task::Lines;
use serde::Deserialize;

/// More than this says little of any one commit, and would swell the job's evidence.
const MOST_RANGES: usize = 100_000;

#[derive(Default)]
pub struct Executed(BTreeMap<String, BTreeSet<u32>>);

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
    pub fn read(text: impl BufRead) -> io::Result<Self> {
        let (mut executed, mut file) = (Executed::default(), String::new());
        for line in text.split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(line.trim_ascii());
            if let Some(path) = line.strip_prefix("SF:") {
                file = plain_path(path);
            } else if let Some(record) = line.strip_prefix("DA:") {
                let mut fields = record.split(',').map(|field| field.trim().parse::<f64>());
                if let (Some(Ok(number)), Some(Ok(1.0..))) = (fields.next(), fields.next()) {
                    executed.add(&file, [number as u32]);
                }
            } else if let Ok(GcovObject { current_working_directory: folder, files }) = serde_json::from_str(&line) {
                for GcovFile { file, lines } in files {
                    let path = plain_path(&std::path::Path::new(&folder).join(file).to_string_lossy());
                    executed.add(&path, lines.iter().filter(|line| line.count > 0.0).map(|line| line.line_number));
                }
            }
        }
        Ok(executed)
    }

    fn add(&mut self, path: &str, lines: impl IntoIterator<Item = u32>) {
        let mut lines = lines.into_iter().peekable();
        if !path.is_empty() && !path.starts_with("/usr/") && !path.contains("/.tools/") && lines.peek().is_some() {
            self.0.entry(path.to_owned()).or_default().extend(lines);
        }
    }

    pub fn count(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }

    pub fn without(self, baseline: &Executed) -> Lines {
        let (mut lines, mut room) = (Lines::new(), MOST_RANGES);
        for (path, own) in self.0 {
            let common = baseline.0.get(&path);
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
