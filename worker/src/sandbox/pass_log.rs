//! Takes the lines that tell of passes out of a run's output, as it arrives. There can be far more than a worker keeps.

use bisectrix_engine::clipped;
use bisectrix_engine::task::{ALL_PASSES, Pass, Passes};
use lazy_regex::Regex;

const MOST_LISTED: usize = 5000;
/// A longer line is none of them, and is not held back.
const MOST_BYTES_OF_A_LINE: usize = 16 << 10;

#[derive(Clone)]
pub struct PassLog {
    pattern: Regex,
    limit: u32,
    /// The start of the last line, for each of the two streams.
    pending: [Vec<u8>; 2],
    pub passes: Passes,
}

impl PassLog {
    pub fn new(pattern: Regex, limit: u32) -> Self {
        PassLog { pattern, limit, pending: Default::default(), passes: Passes::default() }
    }

    /// Returns what is left of the lines that `bytes` complete. No bytes mean that the stream has ended.
    pub fn filter(&mut self, stream: usize, bytes: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.pending[stream]);
        text.extend(bytes);
        let mut kept = Vec::new();
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            if !line.ends_with(b"\n") && !bytes.is_empty() && line.len() < MOST_BYTES_OF_A_LINE {
                self.pending[stream] = line.to_vec();
            } else if self.record(String::from_utf8_lossy(line).trim_end()).is_none() {
                kept.extend(line);
            }
        }
        kept
    }

    fn record(&mut self, line: &str) -> Option<()> {
        let found = self.pattern.captures(line)?;
        let text = |group| Some(clipped(found.name(group)?.as_str().trim(), 200)).filter(|text| !text.is_empty());
        let pass =
            Pass { number: found.name("number")?.as_str().parse().ok()?, name: text("name")?, unit: text("unit") };
        self.passes.count = self.passes.count.max(pass.number);
        if self.passes.listed.len() < MOST_LISTED && (self.limit == ALL_PASSES || self.limit == pass.number) {
            self.passes.listed.push(pass);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_known_wherever_a_read_cuts_it() {
        let text = b"pass 1 fold\nerror: bad\npass 2 inline\npass 3 sink\nno end";
        let pattern = Regex::new(r"^pass (?<number>\d+) (?<name>\w+)$").unwrap();
        for cut in 1..text.len() {
            let mut log = PassLog::new(pattern.clone(), 2);
            let kept = [&text[..cut], &text[cut..], &[]].map(|bytes| log.filter(1, bytes)).concat();
            assert_eq!(String::from_utf8(kept).unwrap(), "error: bad\nno end");
            assert_eq!(
                log.passes,
                Passes { count: 3, listed: vec![Pass { number: 2, name: "inline".into(), unit: None }] }
            );
        }
    }
}
