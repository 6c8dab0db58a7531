//! Printed arrays. Threads print lines in any order, but the order of an array's rows is a part of its value.

use std::ops::Range;

use lazy_regex::regex_is_match;

/// Which lines of an output are the rows of each array.
#[derive(Debug, Default)]
pub struct Arrays(Vec<Range<u32>>);

impl Arrays {
    pub fn lines(&self) -> &[Range<u32>] {
        &self.0
    }

    /// Takes the lines of standard output in order, with their indentation.
    pub fn read_line(&mut self, index: u32, text: &str) {
        match self.0.last_mut() {
            Some(open) if open.end == index && text.starts_with(' ') => open.end += 1,
            // Julia gives the size in a heading. NumPy leaves a bracket open.
            _ if regex_is_match!(r"\b\d+(?:-element|(?:×\d+)+) .*:$", text) => self.0.push(index + 1..index + 1),
            _ if text.matches('[').count() > text.matches(']').count() => self.0.push(index..index + 1),
            _ => {}
        }
    }
}
