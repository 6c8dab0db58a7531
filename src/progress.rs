//! Progress on standard error: one live line on a terminal, and a line for each step everywhere.

use std::io::Write;
use std::time::Duration;

use bisectrix_engine::Progress;
use bisectrix_engine::report::duration;
use indicatif::{ProgressBar, ProgressStyle};

use crate::text::printable;

pub struct Meter {
    bar: ProgressBar,
    last: String,
    proved: Vec<String>,
}

impl Meter {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}")
            .unwrap_or(ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner().with_style(style);
        bar.enable_steady_tick(Duration::from_millis(120));
        Meter { bar, last: String::new(), proved: Vec::new() }
    }

    pub fn show(&mut self, doing: &[String], progress: &Progress) {
        for line in progress.proved.iter().filter(|line| !self.proved.contains(line)) {
            self.note(&format!("Proved so far: {line}"));
        }
        self.proved.clone_from(&progress.proved);
        let revisions = progress
            .revisions_left
            .map(|left| format!("{left} {} left", if left == 1 { "revision" } else { "revisions" }));
        let time = progress.seconds_left.map(|seconds| format!("about {} to go", duration(seconds)));
        let activity = doing.join(", ");
        let line = [Some(activity.clone()), revisions, time].into_iter().flatten().filter(|part| !part.is_empty());
        let line = printable(&line.collect::<Vec<_>>().join(" · "));
        if self.bar.is_hidden() && activity != self.last && !activity.is_empty() {
            self.note(&line);
        }
        self.bar.set_message(line);
        self.last = activity;
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| _ = writeln!(std::io::stderr(), "{}", printable(text)));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
