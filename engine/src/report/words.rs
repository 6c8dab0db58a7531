//! The parts of a report in words, which the terminal, the comment and the page all use.

use std::collections::BTreeSet;
use std::fmt;

use super::data::{
    Behaviour, Change, ChangeKind, ControlResult, Flags, Outcome, PackageChange, Report, RoutineStop,
    STOPPED_AT_COMMITS, STOPPED_AT_RELEASES, Side, Stats, Trial, Verdict,
};
use super::difference::output_difference;
use crate::history::{is_hash, short};
use crate::spec::Try;
use crate::text::{clipped, shell_line};

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Good => "good",
            Verdict::Bad => "bad",
            Verdict::Other => "different failure",
            Verdict::Unbuildable => "untestable",
        })
    }
}

impl Verdict {
    pub const ALL: [Verdict; 4] = [Verdict::Good, Verdict::Bad, Verdict::Other, Verdict::Unbuildable];

    /// Its name in JSON. People read its `Display`.
    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Good => "good",
            Verdict::Bad => "bad",
            Verdict::Other => "other",
            Verdict::Unbuildable => "unbuildable",
        }
    }
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Outcome::Found => "found",
            Outcome::Narrowed => "narrowed",
            Outcome::NotReproduced => "not_reproduced",
            Outcome::NeverWorked => "never_worked",
            Outcome::NotFixed => "not_fixed",
            Outcome::Inconclusive => "inconclusive",
            Outcome::Tested => "tested",
            Outcome::Cancelled => "cancelled",
            Outcome::Error => "error",
        }
    }
}

impl Change {
    /// `quote` wraps each name that came from outside.
    pub fn headline(&self, quote: impl Fn(&str) -> String) -> String {
        let (what, unit) = (self.kind.side_names().1, self.unit());
        format!("{what} {unit} of {}: {}", quote(&self.toolchain), quote(short(&self.after.id)))
    }

    /// Why it is not proved, and why nothing is inside it, where a reader would wonder.
    pub fn remarks(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let mut remarks = Vec::new();
        // With several candidates and nothing inside, the report's own reason says why.
        if let Some(doubt) = &self.doubt
            && (self.inside.is_some() || self.candidates.len() == 1)
        {
            remarks.push(("Not proved", doubt.as_str()));
        }
        if let Some(why) = &self.stopped
            && RoutineStop::parse(why).is_none()
        {
            let why = match why.as_str() {
                STOPPED_AT_RELEASES if self.can_continue => {
                    "the job asked for releases only; set `depth` to \"full\" to find the commit"
                }
                STOPPED_AT_RELEASES => "the job asked for releases only",
                STOPPED_AT_COMMITS => {
                    "the job asked for a commit only; set `depth` to \"full\" to search any dependency that it updates"
                }
                why => why,
            };
            remarks.push(("Search ended", why));
        }
        remarks.into_iter()
    }

    /// The page of one of its commits, if the repository has a web address.
    pub fn commit_url(&self, side: &Side) -> Option<String> {
        let repository = self.repository.as_ref().filter(|_| is_hash(&side.id))?;
        Some(format!("{}/commit/{}", repository.trim_end_matches('/').trim_end_matches(".git"), side.id))
    }

    pub fn unit(&self) -> &'static str {
        if self.after.subject.is_some() || is_hash(&self.after.id) { "commit" } else { "release" }
    }

    /// What to call `before` and `after`. Only a proved change has a first and a last.
    pub fn side_names(&self) -> (&'static str, &'static str) {
        match (&self.doubt, self.kind) {
            (None, kind) => kind.side_names(),
            (Some(_), ChangeKind::Regression) => ("Known good", "Known bad"),
            (Some(_), ChangeKind::Fix) => ("Known bad", "Known fixed"),
        }
    }

    /// Nothing for a change that is not proved, where it would read as the confidence in `after`.
    pub fn confidence_if_proved(&self) -> Option<String> {
        self.doubt.is_none().then(|| self.confidence_text())
    }

    /// As a percentage, rounded down.
    pub fn confidence_text(&self) -> String {
        format!("{}%", ((self.confidence * 1e4).floor() / 100.0).min(99.99))
    }
}

impl Report {
    /// What to write above one level of a change, unless it is all that the report has.
    pub fn heading(&self, level: &Change, depth: usize, quote: impl Fn(&str) -> String) -> Option<String> {
        let is_alone = self.changes.iter().flat_map(Change::levels).count() == 1;
        let among = format!("the {}s of {}", level.unit(), quote(&level.toolchain));
        (!is_alone).then(|| format!("{} {among}", if depth == 0 { "Among" } else { "Narrowed down among" }))
    }

    /// What was learned about the rest of the stack, as names and values.
    pub fn stack_facts(&self) -> Vec<(&'static str, String)> {
        let words = |words: &[String]| shell_line(words.iter().map(String::as_str));
        let Flags { needed, irrelevant } = &self.flags;
        let needed = if needed.is_empty() && !irrelevant.is_empty() { "none".to_owned() } else { words(needed) };
        let together = match &self.together[..] {
            [] => String::new(),
            names => format!("the symptom needs the changes in {} together", names.join(" and ")),
        };
        let lists = [
            ("Flags needed", needed),
            ("Not needed", words(irrelevant)),
            ("Combination", together),
            ("Ruled out", self.cleared.join(", ")),
        ];
        let controls = self.controls.iter().map(|control| ("Another GPU", control.to_string()));
        let changed = self.rehearsal.iter().flat_map(|rehearsal| &rehearsal.changed);
        let changed = changed.map(|change| ("Adjusted", change.clone()));
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        self.diagnosis.facts().into_iter().chain(lists).chain(controls).chain(changed).collect()
    }

    /// What to ask the reporter, if the job ended with a question.
    pub fn question(&self) -> Option<&str> {
        self.rehearsal.as_ref()?.question.as_deref()
    }

    /// The readings that were run, unless they tell no more than the rest of the report.
    pub fn tries_to_show(&self) -> &[Try] {
        let tries = self.rehearsal.as_ref().map_or(&[][..], |rehearsal| &rehearsal.tries);
        if tries.len() > 1 || self.question().is_some() { tries } else { &[] }
    }

    /// The answer in one line. `quote` wraps each name that came from outside.
    pub fn headline(&self, quote: impl Fn(&str) -> String) -> String {
        let name = |side: &Side| quote(short(&side.id));
        match (self.outcome, self.changes.as_slice()) {
            (Outcome::Found, [change]) => {
                let doubt = self.diagnosis.doubt().map_or(String::new(), |doubt| format!(" ({doubt})"));
                change.answer().headline(quote) + &doubt
            }
            (Outcome::Found, [first, ..]) => self.headline_of_several(first, quote),
            (Outcome::Narrowed, [first, ..]) => {
                if let Some(edges) = self.headline_of_edges(&quote) {
                    return edges;
                }
                let count: usize = self.changes.iter().map(|change| change.candidates.len()).sum();
                let last = self.changes.last().unwrap_or(first);
                format!(
                    "Narrowed to {count} {} of {}, after {} and up to {}",
                    if count == 1 { "candidate" } else { "candidates" },
                    quote(&first.toolchain),
                    name(&first.before),
                    name(&last.after)
                )
            }
            (Outcome::NotReproduced, _) => "Not reproduced: the bad revision does not fail".into(),
            (Outcome::NeverWorked, _) => "Never worked: the oldest revision shows the symptom too".into(),
            (Outcome::NotFixed, _) => "Not fixed: the newer revision still shows the symptom".into(),
            (Outcome::Inconclusive, _) if self.question().is_some() => {
                "Inconclusive: the repro does not do what the issue describes".into()
            }
            (Outcome::Inconclusive | Outcome::Narrowed | Outcome::Found, _) => {
                "Inconclusive: no culprit was found".into()
            }
            (Outcome::Tested, _) => self.tested.as_ref().map_or("Tested".into(), |trial| {
                let verdict = match trial.verdict {
                    Verdict::Good => "is good: it does not show the symptom",
                    Verdict::Bad => "is bad: it shows the symptom",
                    Verdict::Other => "fails in another way",
                    Verdict::Unbuildable => "cannot be tested",
                };
                format!("{} {verdict}", quote(short(&trial.revision)))
            }),
            (Outcome::Cancelled, _) => "Cancelled".into(),
            (Outcome::Error, _) => "The job stopped with an error".into(),
        }
    }

    /// The behaviours, if they tell more than the changes do.
    pub fn behaviours_to_show(&self) -> &[Behaviour] {
        let has_other = self.behaviours.iter().any(|behaviour| behaviour.verdict == Verdict::Other);
        if has_other { &self.behaviours } else { &[] }
    }

    /// Whether the output across a change is worth showing. The behaviours or the generated code may show it better.
    pub fn shows_output_of(&self, change: &Change) -> bool {
        let code = self.diagnosis.code.as_ref().filter(|code| code.diff.is_some()).and_then(|code| code.bad.as_ref());
        let code: BTreeSet<&str> = code.iter().flat_map(|listing| listing.text.lines()).collect();
        let lines: Vec<&str> = change.after.output.iter().flat_map(|output| output.lines()).collect();
        let is_code = 2 * lines.iter().filter(|line| code.contains(*line)).count() > lines.len();
        !is_code && (change.doubt.is_none() || self.behaviours_to_show().is_empty())
    }

    /// A unified diff of the output across a change.
    pub fn difference_across(&self, change: &Change) -> Option<String> {
        if !self.shows_output_of(change) {
            return None;
        }
        let excerpts = change.before.output.as_ref().zip(change.after.output.as_ref());
        // The excerpts of long outputs may both lack the lines that differ.
        excerpts
            .and_then(|(before, after)| output_difference(before, after))
            .or_else(|| self.behaviours.iter().find(|behaviour| behaviour.from == change.after.id)?.difference.clone())
    }

    /// For one change with other behaviours between its sides, the first of which is proved to begin where it does.
    fn headline_of_edges(&self, quote: impl Fn(&str) -> String) -> Option<String> {
        let [change] = &self.changes[..] else { return None };
        let level = change.levels().last()?;
        let end = self.behaviours.iter().position(|behaviour| behaviour.from == level.after.id)?;
        let is_side = |behaviour: &Behaviour| matches!(behaviour.verdict, Verdict::Good | Verdict::Bad);
        let between = &self.behaviours[self.behaviours[..end].iter().rposition(is_side)? + 1..end];
        let first = between.first().filter(|first| first.first.is_some())?;
        let (a, b, toolchain) = (quote(short(&first.from)), quote(short(&level.after.id)), quote(&level.toolchain));
        if between.len() > 1 && between.iter().all(|behaviour| behaviour.summary.starts_with("it prints")) {
            return Some(format!(
                "The output of {toolchain} changes at least {} times, from {a} to {b}",
                between.len() + 1
            ));
        }
        let (until, then) = match level.kind {
            ChangeKind::Regression => ("Worked", "shows the symptom"),
            ChangeKind::Fix => ("Showed the symptom", "works"),
        };
        let since = if self.behaviours[end].first.is_some() { "from" } else { "by" };
        let summary = quote(&clipped(&first.summary, 100));
        Some(format!("{until} until {a} of {toolchain}; from there {summary}; {since} {b} it {then}"))
    }

    fn headline_of_several(&self, first: &Change, quote: impl Fn(&str) -> String) -> String {
        let answers: Vec<&Change> = self.changes.iter().map(Change::answer).collect();
        let toolchain = &first.answer().toolchain;
        let is_one_toolchain = answers.iter().all(|change| change.toolchain == *toolchain);
        let name = |change: &&Change| {
            let revision = quote(short(&change.after.id));
            if is_one_toolchain { revision } else { format!("{} {revision}", quote(&change.toolchain)) }
        };
        let names: Vec<String> = answers.iter().map(name).collect();
        if first.after.value.is_some() {
            return format!("Changed in {} steps: {}", names.len(), names.join(", "));
        }
        if self.changes.iter().all(|change| change.kind == first.kind) {
            let how = if self.together.is_empty() { "each by itself" } else { "only together" };
            return format!("Changed by {}, {how}", names.join(" and "));
        }
        let events = answers.iter().zip(names).map(|(change, name)| match change.kind {
            ChangeKind::Regression => format!("broke in {name}"),
            ChangeKind::Fix => format!("fixed in {name}"),
        });
        format!("{} {}", quote(toolchain), events.collect::<Vec<_>>().join(", "))
    }
}

/// A measurement with four significant digits.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// A length of time, as roughly as people say it.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 => format!("{} s", (seconds * 10.0).round() / 10.0),
        whole @ ..120 => format!("{whole} s"),
        whole @ ..7200 => format!("{} min", whole / 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

impl ChangeKind {
    /// What to call the revisions before and after the change.
    pub fn side_names(self) -> (&'static str, &'static str) {
        match self {
            ChangeKind::Regression => ("Last good", "First bad"),
            ChangeKind::Fix => ("Last bad", "First fixed"),
        }
    }
}

impl Side {
    pub fn measurement(&self) -> Option<String> {
        let spread = self.spread.filter(|&spread| spread > 0.0).map_or(String::new(), |spread| format!(" ± {spread}"));
        let text = format!("{}{spread} {}", rounded(self.value?), self.unit.as_deref().unwrap_or(""));
        Some(text.trim_end().to_owned())
    }
}

impl fmt::Display for PackageChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} → {}",
            self.name,
            self.before.as_deref().unwrap_or("none"),
            self.after.as_deref().unwrap_or("none")
        )
    }
}

impl Behaviour {
    /// Its revisions. `quote` wraps each name.
    pub fn range(&self, quote: impl Fn(&str) -> String) -> String {
        let toolchain = self.toolchain.as_ref().map_or(String::new(), |name| format!("{} ", quote(name)));
        let to = if self.from == self.to { String::new() } else { format!(" to {}", quote(short(&self.to))) };
        format!("{toolchain}{}{to}", quote(short(&self.from)))
    }
}

impl Try {
    pub fn title(&self) -> String {
        if self.changed.is_empty() { "as written".to_owned() } else { self.changed.join("; ") }
    }
}

impl Trial {
    pub fn title(&self) -> String {
        let words = self.toolchain.iter().map(String::as_str).chain([short(&self.revision)]);
        words.collect::<Vec<_>>().join(" ")
    }

    /// What its runs showed, or why it has none.
    pub fn summary(&self) -> String {
        match (&self.detail, self.value) {
            (Some(detail), _) => detail.replace('\n', " "),
            (None, Some(value)) => format!("measured {} ({})", rounded(value), self.basis_of_value()),
            (None, None) => format!("symptom in {} of {}", self.showed, runs(self.runs)),
        }
    }

    pub fn basis_of_value(&self) -> String {
        if self.runs == 1 { runs(1) } else { format!("median of {}", runs(self.runs)) }
    }
}

fn runs(count: u32) -> String {
    format!("{count} run{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let downloads = self.downloads.unwrap_or(0);
        let built = if self.downloads.is_some() { "built" } else { "built or downloaded" };
        let counts = [
            (self.builds.saturating_sub(downloads), built),
            (downloads, "downloaded"),
            (self.cached, "from the cache"),
        ];
        for (count, how) in counts.into_iter().filter(|(count, _)| *count > 0) {
            write!(f, "{count} {how}, ")?;
        }
        write!(f, "{}, {}", runs(self.runs), duration(self.seconds))
    }
}

impl fmt::Display for ControlResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.gpu)?;
        if let Some(model) = &self.model {
            write!(f, " ({model})")?;
        }
        match (self.verdict, self.baseline) {
            (None, _) => f.write_str(": not run")?,
            (Some(Verdict::Bad), Some(Verdict::Good)) => {
                f.write_str(": the same change causes the symptom there too")?
            }
            (Some(Verdict::Good), Some(Verdict::Good)) => f.write_str(": good on both sides of the change")?,
            (Some(bad), Some(good)) if bad == good => write!(f, ": {bad} on both sides of the change")?,
            (Some(bad), Some(good)) => write!(f, ": {bad} with the bad revision, {good} with the good one")?,
            (Some(bad), None) => write!(f, ": {bad} with the bad revision")?,
        }
        if let Some(detail) = &self.detail {
            write!(f, "; {detail}")?;
        }
        Ok(())
    }
}
