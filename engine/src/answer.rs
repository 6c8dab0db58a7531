//! Writes a level's findings and evidence up for the report.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat};

use crate::course::Course;
use crate::history::History;
use crate::level::Track;
use crate::packages;
use crate::report::{Change, ChangeKind, Side, Stretch, Trial, Verdict, rounded};
use crate::search::levels::summary;
use crate::search::noise::FAILURES;
use crate::search::{Doubt, Finding};
use crate::symptom::{Reading, clipped};
use crate::toolchain::same_package;

impl Course<'_> {
    /// What a revision was installed with and what `setup` added, less the toolchain's own packages.
    pub fn dependencies(&self, track: &Track, revision: u32) -> BTreeMap<String, String> {
        let toolchain = self.job.toolchain_of(&track.source);
        let own = toolchain.as_ref().map_or(&[][..], |toolchain| toolchain.recipe.packages());
        let installed = self.evidence.built(revision).into_iter().flat_map(|built| &built.packages);
        let installed = installed.filter(|(name, _)| !own.contains(name));
        let set_up = self.evidence.tried(revision).and_then(|tried| tried.versions.clone()).unwrap_or_default();
        installed.map(|(name, package)| (name.clone(), package.version.clone())).chain(set_up).collect()
    }

    pub fn symptom(&self) -> Option<String> {
        if self.rules.metric.is_none() {
            return self.evidence.symptom().map(|symptom| self.rules.describe(symptom));
        }
        let (good, bad) =
            (summary(self.standings.of(self.history.good))?.0, summary(self.standings.of(self.history.bad))?.0);
        let unit = self.evidence.unit();
        let amount = |value: f64| format!("{} {unit}", rounded(value)).trim_end().to_owned();
        let percent = if good > 0.0 { format!(" ({:+.1}%)", (bad / good - 1.0) * 100.0) } else { String::new() };
        Some(format!("the metric goes from {} to {}{percent}", amount(good), amount(bad)))
    }

    fn doubt(&self, finding: &Finding) -> Option<String> {
        let fail_otherwise = finding.candidates.iter().any(|&candidate| self.standings.of(candidate).others > 0);
        Some(match finding.doubt? {
            Doubt::Untestable if fail_otherwise => {
                "the revisions next to the change fail in another way, and any of them may have made it; if that is the same bug, say what counts in [check]".into()
            }
            Doubt::MergedBranch => "a step comes with a branch that forked before an earlier step; bisect that branch in a job of its own".into(),
            Doubt::Untestable => {
                "revisions that cannot be tested lie next to the change, and any of them may have made it".into()
            }
            Doubt::InheritedFrom(parent) => format!(
                "the change arrives with this merge, but its parent {} has it already, from a branch older than the range; try an older end",
                self.name(parent)
            ),
            Doubt::TooNoisy => "the repro is too erratic to tell these candidates apart".into(),
            Doubt::Unfinished => {
                "the budget ran out; raise `budget` and run the job again, which reuses its builds".into()
            }
        })
    }

    pub fn notes(&self, kind: ChangeKind) -> Vec<String> {
        let History { good, bad, base, .. } = *self.history;
        let mut notes = Vec::new();
        if self.history.is_releases() {
            notes.push("Only the releases that the package source offers were candidates.".to_owned());
        }
        if base != good && base != bad && kind == ChangeKind::Fix && self.standings.of(base).verdicts() > 0 {
            notes.push(format!(
                "The ends are on different branches, and their merge base, {}, is bad too. The good end has a fix that the bad end lacks; the cause is older than the merge base.",
                self.name(base)
            ));
        }
        if self.standings.of(good).is_untestable() {
            let why = self.evidence.why_untestable(good);
            notes.push(format!("The good end, {}, could not be tested: {why}", self.name(good)));
        }
        let tally = self.standings.of(bad).tally;
        if tally.clean > 0 && tally.shown > 0 && self.evidence.teaches(bad) {
            notes.push(format!(
                "The repro is flaky: the bad end showed the symptom in {} of {} runs.",
                tally.shown,
                tally.runs()
            ));
        }
        if !self.evidence.reused_trees_are_sound {
            notes.push(
                "A reused work tree gave a different result than a fresh one, so only fresh builds were counted."
                    .into(),
            );
        }
        notes
    }

    pub fn change(&self, track: &Track, finding: &Finding, kind: ChangeKind) -> Change {
        let (before, after) = match (kind, self.rules.metric.is_some()) {
            (_, true) => (Reading::Clean, Reading::Clean),
            (ChangeKind::Regression, _) => (Reading::Clean, Reading::Shown),
            (ChangeKind::Fix, _) => (Reading::Shown, Reading::Clean),
        };
        let [old, new] = [finding.before, finding.after].map(|revision| self.dependencies(track, revision));
        let mut also_changed = packages::changes(&old, &new);
        // A release that comes as several packages has its own version on all of them.
        let is_own = |version: &Option<String>, side| {
            version.as_ref().is_none_or(|version| *version == self.history.at(side).id)
        };
        let installed = |name: &String| {
            [finding.before, finding.after]
                .iter()
                .any(|&side| self.evidence.built(side).is_some_and(|built| built.packages.contains_key(name)))
        };
        also_changed.retain(|other| {
            !(installed(&other.name) && is_own(&other.before, finding.before) && is_own(&other.after, finding.after))
        });
        let library = self.job.toolchain_of(&track.source).and_then(|toolchain| toolchain.recipe.library.clone());
        also_changed.retain(|other| library.as_ref().is_none_or(|own| !same_package(&own.package, &other.name)));
        Change {
            kind,
            toolchain: track.toolchain.clone(),
            repository: None,
            before: self.side(finding.before, before),
            after: self.side(finding.after, after),
            candidates: finding.candidates.iter().map(|&candidate| self.history.at(candidate).id.clone()).collect(),
            // Rounded down, so that it never claims more than was shown.
            confidence: ((finding.confidence * 1e6).floor() / 1e6).min(0.999_999),
            untestable: self.stretch(finding),
            doubt: self.doubt(finding),
            also_changed,
            inside: None,
            stopped: None,
        }
    }

    fn stretch(&self, finding: &Finding) -> Option<Stretch> {
        let hidden: Vec<u32> = finding
            .candidates
            .iter()
            .copied()
            .filter(|&candidate| self.standings.of(candidate).verdicts() == 0)
            .collect();
        let (&first, &last) = hidden.first().zip(hidden.last()).filter(|_| finding.doubt == Some(Doubt::Untestable))?;
        let tried = hidden.iter().find(|&&revision| self.standings.of(revision).is_untestable());
        Some(Stretch {
            first: self.side(first, Reading::Other),
            last: self.side(last, Reading::Other),
            count: hidden.len(),
            why: tried.map_or("the job skips them".into(), |&revision| self.evidence.why_untestable(revision)),
        })
    }

    fn side(&self, index: u32, typical: Reading) -> Side {
        let revision = self.history.at(index);
        let measured = summary(self.standings.of(index));
        let package = revision
            .package
            .as_ref()
            .zip(self.evidence.built(index))
            .and_then(|(name, built)| built.packages.get(name));
        let date = revision.time.and_then(|time| DateTime::from_timestamp(time, 0));
        Side {
            id: revision.id.clone(),
            subject: revision.subject.clone(),
            author: revision.author.clone(),
            date: date.map(|date| date.to_rfc3339_opts(SecondsFormat::Secs, true)),
            pull_request: self.history.pull_request(index),
            cherry_picked_from: revision.cherry_picked_from.clone(),
            build: package.map(|package| package.build.clone()),
            value: measured.map(|(median, _)| median),
            spread: measured.map(|(_, spread)| rounded(spread)),
            unit: measured.map(|_| self.evidence.unit().to_owned()).filter(|unit| !unit.is_empty()),
            output: self.evidence.sample_reading(index, typical).map(|run| excerpt(&run.output())),
        }
    }

    pub fn trial(&self, revision: u32) -> Option<Trial> {
        let standing = self.standings.of(revision);
        let (good, bad) = (self.standings.of(self.history.good), self.standings.of(self.history.bad));
        let value = summary(standing).map(|(median, _)| median);
        let nearer_bad = |value: f64| match (summary(good), summary(bad)) {
            (Some((good, _)), Some((bad, _))) => (value - bad).abs() < (value - good).abs(),
            _ => false,
        };
        let tally = standing.tally;
        let showed = tally.shown + standing.values.iter().filter(|(_, value)| nearer_bad(*value)).count() as u32;
        let is_bad = value.map_or_else(
            || {
                tally.shown > 0 && FAILURES.ln_odds_of_bad(tally, bad.tally, Default::default()) > 0.0
                    || tally.clean == 0
            },
            nearer_bad,
        );
        let verdict = match standing.verdicts() {
            0 if standing.others > 0 => Verdict::Other,
            0 if standing.is_untestable() => Verdict::Unbuildable,
            0 => return None,
            _ if is_bad => Verdict::Bad,
            _ => Verdict::Good,
        };
        let detail = (standing.verdicts() == 0).then(|| self.evidence.why_untestable(revision));
        Some(Trial {
            revision: self.history.at(revision).id.clone(),
            toolchain: None,
            verdict,
            runs: standing.attempts(),
            showed,
            detail,
            value,
        })
    }
}

/// The start and the end of an output, which is where errors are.
fn excerpt(output: &str) -> String {
    const LINES_AT_EACH_END: usize = 20;
    let mut lines: Vec<String> = output.lines().map(|line| clipped(line, 240)).collect();
    if lines.len() > 2 * LINES_AT_EACH_END + 1 {
        let middle = LINES_AT_EACH_END..lines.len() - LINES_AT_EACH_END;
        let gap = format!("[{} lines left out]", middle.len());
        lines.splice(middle, [gap]);
    }
    lines.join("\n")
}
