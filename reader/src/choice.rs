//! One way to read one part of a report.

/// The parts of a job are each read in a few ways, likeliest first, and runs decide among them.
#[derive(Debug, Clone)]
pub struct Choice<T> {
    pub value: T,
    /// How it differs from the text, as "added `import math`". Empty if it is the text as written.
    pub changed: Vec<String>,
}

impl<T> Choice<T> {
    pub fn as_written(value: T) -> Self {
        Choice { value, changed: Vec::new() }
    }

    pub fn new(value: T, change: impl Into<String>) -> Self {
        Choice { value, changed: vec![change.into()] }
    }
}

/// Keeps the first of each value.
pub fn distinct<T: PartialEq>(choices: impl IntoIterator<Item = Choice<T>>) -> Vec<Choice<T>> {
    let mut kept: Vec<Choice<T>> = Vec::new();
    for choice in choices {
        if kept.iter().all(|known| known.value != choice.value) {
            kept.push(choice);
        }
    }
    kept
}
