//! Words for a search that is under way.

use super::words::duration;
use crate::task::{Progress, Range, Suspect};

impl Progress {
    /// What is known of the revisions, the builds and the time that are left.
    pub fn estimates(&self) -> Vec<String> {
        let counted = |count: usize, thing: &str| format!("{count} {thing}{}", if count == 1 { "" } else { "s" });
        let estimates = [
            self.revisions_left.map(|left| format!("{} left", counted(left, "revision"))),
            self.builds_left
                .filter(|left| *left > 0)
                .map(|left| format!("about {}", counted(left as usize, "more build"))),
            self.seconds_left.map(|seconds| format!("about {} to go", duration(seconds))),
        ];
        estimates.into_iter().flatten().collect()
    }

    /// The whole range, oldest first, with the revisions that are left marked: `[····████········]`.
    pub fn bar(&self) -> Option<String> {
        const WIDTH: usize = 24;
        let (Range { revisions, older }, left) = self.range.zip(self.revisions_left)?;
        let cells = |count: usize| (count * WIDTH).div_ceil(revisions.max(1)).clamp(1, WIDTH);
        let start = (older * WIDTH / revisions.max(1)).min(WIDTH - cells(left));
        let marked = start..start + cells(left);
        Some(format!("[{}]", (0..WIDTH).map(|at| if marked.contains(&at) { '█' } else { '·' }).collect::<String>()))
    }
}

impl Suspect {
    /// Never 100%, since only the report names a culprit.
    pub fn percent(&self) -> String {
        let percent = (self.chance * 100.0).min(99.0);
        if percent < 1.0 { format!("{percent:.1}%") } else { format!("{percent:.0}%") }
    }
}
