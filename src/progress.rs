//! Progress on standard error: one live line on a terminal, and a line for each step everywhere.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::time::Duration;

use bisectrix_engine::task::{Suspect, TestedRevision, Verdict, short};
use bisectrix_engine::{Progress, clipped};
use indicatif::{ProgressBar, ProgressStyle};

use crate::text::printable;

pub struct Meter {
    bar: ProgressBar,
    /// Without a terminal, each activity is printed once.
    activities: HashSet<String>,
    proved: Vec<String>,
    /// Those that have been printed, by revision.
    verdicts: HashMap<String, Verdict>,
    /// The first suspect that was last printed, with its reasons.
    leader: Option<(String, Vec<String>)>,
}

impl Meter {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3}  {wide_msg}")
            .unwrap_or(ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner().with_style(style);
        bar.enable_steady_tick(Duration::from_millis(120));
        Meter { bar, activities: HashSet::new(), proved: Vec::new(), verdicts: HashMap::new(), leader: None }
    }

    pub fn show(&mut self, doing: &[String], progress: &Progress) {
        for tested in &progress.tested {
            if self.verdicts.insert(tested.revision.clone(), tested.verdict) != Some(tested.verdict) {
                self.note(&verdict_line(tested, Some(progress)));
            }
        }
        for line in progress.proved.iter().filter(|line| !self.proved.contains(line)) {
            self.note(&format!("Proved so far: {line}"));
        }
        self.proved.clone_from(&progress.proved);
        self.show_suspects(&progress.suspects);
        let activity = doing.join(", ");
        let line = [activity.clone()].into_iter().chain(progress.estimates()).filter(|part| !part.is_empty());
        let line = printable(&line.collect::<Vec<_>>().join(" · "));
        if self.bar.is_hidden() && !activity.is_empty() && self.activities.insert(activity) {
            self.note(&line);
        }
        self.bar.set_message(line);
    }

    /// They are printed again when a likely one takes the lead, or its reasons change.
    fn show_suspects(&mut self, suspects: &[Suspect]) {
        const LIKELY: f64 = 0.05;
        let leader = suspects.first().filter(|leader| self.leader.is_none() || leader.chance >= LIKELY);
        let Some(leader) = leader.map(|leader| (leader.id.clone(), leader.reasons.clone())) else { return };
        if self.leader.replace(leader.clone()) != Some(leader) {
            self.note(&suspect_lines(suspects).unwrap_or_default());
        }
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| _ = writeln!(std::io::stderr(), "{}", printable(text)));
    }
}

/// Nothing, if there are no suspects.
pub fn suspect_lines(suspects: &[Suspect]) -> Option<String> {
    const MOST_SHOWN: usize = 3;
    let mut text = "Leading suspects, not yet proved:".to_owned();
    for suspect in suspects.iter().take(MOST_SHOWN) {
        let subject = suspect.subject.as_deref().unwrap_or_default();
        text += &format!("\n  {:>4}  {} {subject}", suspect.percent(), short(&suspect.id));
        text.extend(suspect.reasons.iter().take(2).map(|reason| format!("\n          It {reason}.")));
    }
    (!suspects.is_empty()).then_some(text)
}

/// As `good  1a2d14167d38  [····████····]  23 left  Fold shifts`. The bar needs the `progress`.
pub fn verdict_line(tested: &TestedRevision, progress: Option<&Progress>) -> String {
    let TestedRevision { revision, subject, verdict } = tested;
    let range = progress.and_then(|progress| progress.bar().zip(progress.revisions_left));
    let range = range.map(|(bar, left)| format!("{bar} {left:>4} left  ")).unwrap_or_default();
    let subject = clipped(subject.as_deref().unwrap_or_default(), 50);
    format!("{verdict:<4}  {revision:<12}  {range}{subject}").trim_end().to_owned()
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
