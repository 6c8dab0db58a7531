//! Writes a conclusion and its evidence up as a report.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat};

use crate::evidence::Evidence;
use crate::history::History;
use crate::job::{Depth, Job};
use crate::report::{
    Change, ChangeKind, Environment, ErrorKind, Outcome, PackageChange, Report, Side, Stretch, Trial, Verdict, rounded,
};
use crate::search::levels::summary;
use crate::search::noise::FAILURES;
use crate::search::{Doubt, Finding, Standing, Standings, UNTRIED};
use crate::symptom::{Reading, Rules, clipped};
use crate::task::{Built, Machine, short};

#[derive(Debug, Clone)]
pub struct Conclusion {
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub error: Option<ErrorKind>,
    changes: Vec<(Finding, ChangeKind)>,
}

impl Conclusion {
    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Conclusion { outcome, reason: Some(reason.into()), error: None, changes: Vec::new() }
    }

    pub fn error(kind: ErrorKind, message: String) -> Self {
        Conclusion { error: Some(kind), ..Conclusion::new(Outcome::Error, message) }
    }

    pub fn out_of_time() -> Self {
        Conclusion::new(
            Outcome::Inconclusive,
            "the budget ran out before the two ends were shown to differ; raise `budget`, or lower `timeout` if the repro hangs",
        )
    }

    pub fn tested() -> Self {
        Conclusion { outcome: Outcome::Tested, reason: None, error: None, changes: Vec::new() }
    }

    pub fn chances(&self) -> impl Iterator<Item = (u32, f64)> {
        self.changes.iter().flat_map(|(finding, _)| finding.chances.iter().copied())
    }

    pub fn of_changes(changes: Vec<(Finding, ChangeKind)>) -> Self {
        let proved = changes.iter().all(|(finding, _)| finding.doubt.is_none());
        Conclusion {
            outcome: if proved { Outcome::Found } else { Outcome::Narrowed },
            reason: None,
            error: None,
            changes,
        }
    }
}

pub struct Answer<'a> {
    pub job: &'a Job,
    pub rules: &'a Rules,
    pub history: &'a History,
    pub evidence: &'a Evidence,
    pub standings: &'a Standings,
    pub machine: Option<&'a Machine>,
}

impl Answer<'_> {
    pub fn report(&self, conclusion: Conclusion) -> Report {
        let doubt = conclusion.changes.iter().find_map(|(finding, _)| self.doubt(finding));
        let measured = self.rules.metric.is_some();
        let shown = conclusion.changes.first().map_or(self.history.bad, |(finding, _)| finding.after);
        Report {
            error: conclusion.error,
            symptom: self.symptom().filter(|_| conclusion.outcome != Outcome::NotReproduced),
            changes: conclusion.changes.iter().map(|(finding, kind)| self.change(finding, *kind)).collect(),
            tested: self
                .history
                .tested
                .filter(|_| conclusion.outcome == Outcome::Tested)
                .and_then(|at| self.trial(at, self.standing(at))),
            notes: self.notes(&conclusion),
            environment: Environment {
                gpu: self.machine.and_then(|machine| machine.gpu.clone()),
                driver: self.machine.and_then(|machine| machine.driver.clone()),
                cpu: self.machine.filter(|_| measured).map(|machine| machine.cpu.clone()),
                packages: self.dependencies(shown).map(|(name, version)| (name.clone(), version.clone())).collect(),
            },
            trials: self.standings.iter().filter_map(|(&revision, standing)| self.trial(revision, standing)).collect(),
            ..Report::bare(conclusion.outcome, conclusion.reason.or(doubt))
        }
    }

    fn standing(&self, revision: u32) -> &Standing {
        self.standings.get(&revision).unwrap_or(&UNTRIED)
    }

    fn name(&self, revision: u32) -> &str {
        short(&self.history.at(revision).id)
    }

    fn built(&self, revision: u32) -> Option<&Built> {
        self.evidence.record(revision)?.built.as_ref()
    }

    /// What a release was installed with, less the toolchain's own packages.
    fn dependencies(&self, revision: u32) -> impl Iterator<Item = (&String, &String)> {
        let own = self.job.toolchain.recipe.packages();
        let packages = self.built(revision).into_iter().flat_map(|built| &built.packages);
        packages.filter(|(name, _)| !own.contains(name)).map(|(name, package)| (name, &package.version))
    }

    pub fn symptom(&self) -> Option<String> {
        if self.rules.metric.is_none() {
            return self.evidence.symptom().map(|symptom| self.rules.describe(symptom));
        }
        let (good, bad) = (summary(self.standing(self.history.good))?.0, summary(self.standing(self.history.bad))?.0);
        let unit = self.evidence.unit(self.history);
        let amount = |value: f64| format!("{} {unit}", rounded(value)).trim_end().to_owned();
        let percent = if good > 0.0 { format!(" ({:+.1}%)", (bad / good - 1.0) * 100.0) } else { String::new() };
        Some(format!("the metric goes from {} to {}{percent}", amount(good), amount(bad)))
    }

    fn doubt(&self, finding: &Finding) -> Option<String> {
        let fail_otherwise = finding.candidates.iter().any(|&candidate| self.standing(candidate).others > 0);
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

    fn notes(&self, conclusion: &Conclusion) -> Vec<String> {
        let History { good, bad, base, .. } = *self.history;
        let mut notes = Vec::new();
        let Some((_, kind)) = conclusion.changes.first() else { return notes };
        if self.history.is_releases() {
            notes.push("Only the releases that the package source offers were candidates.".to_owned());
        }
        if base != good && base != bad && *kind == ChangeKind::Fix && self.standing(base).verdicts() > 0 {
            notes.push(format!(
                "The ends are on different branches, and their merge base, {}, is bad too. The good end has a fix that the bad end lacks; the cause is older than the merge base.",
                self.name(base)
            ));
        }
        if self.standing(good).is_untestable() {
            let why = self.evidence.why_untestable(self.rules, good);
            notes.push(format!("The good end, {}, could not be tested: {why}", self.name(good)));
        }
        let tally = self.standing(bad).tally;
        if tally.clean > 0 && tally.shown > 0 {
            notes.push(format!(
                "The repro is flaky: the bad end showed the symptom in {} of {} runs.",
                tally.shown,
                tally.runs()
            ));
        }
        if !self.evidence.reused_trees_are_sound(self.history) {
            notes.push(
                "A reused work tree gave a different result than a fresh one, so only fresh builds were counted."
                    .into(),
            );
        }
        notes
    }

    fn change(&self, finding: &Finding, kind: ChangeKind) -> Change {
        let (before, after) = match (kind, self.rules.metric.is_some()) {
            (_, true) => (Reading::Clean, Reading::Clean),
            (ChangeKind::Regression, _) => (Reading::Clean, Reading::Shown),
            (ChangeKind::Fix, _) => (Reading::Shown, Reading::Clean),
        };
        let version = |revision, name| {
            self.dependencies(revision).find(|(known, _)| *known == name).map(|(_, version)| version.clone())
        };
        let names: BTreeSet<&String> =
            self.dependencies(finding.before).chain(self.dependencies(finding.after)).map(|(name, _)| name).collect();
        let also_changed = names.into_iter().map(|name| PackageChange {
            name: name.clone(),
            before: version(finding.before, name),
            after: version(finding.after, name),
        });
        Change {
            kind,
            toolchain: self.job.toolchain.name.clone(),
            before: self.side(finding.before, before),
            after: self.side(finding.after, after),
            candidates: finding.candidates.iter().map(|&candidate| self.history.at(candidate).id.clone()).collect(),
            // Rounded down, so that it never claims more than was shown.
            confidence: ((finding.confidence * 1e6).floor() / 1e6).min(0.999_999),
            untestable: self.stretch(finding),
            also_changed: also_changed.filter(|package| package.before != package.after).collect(),
            inside: None,
            stopped: self.stopped(),
        }
    }

    fn stopped(&self) -> Option<String> {
        let toolchain = &self.job.toolchain;
        Some(match (self.history.is_releases(), self.job.depth) {
            (true, Depth::Release) => "the job's depth is \"release\"".into(),
            (true, _) if toolchain.recipe.git.is_none() => format!("{} has no source repository", toolchain.name),
            (true, _) => "to go on, bisect the commits between the two releases' tags in a job of its own".into(),
            (false, Depth::Full) => "dependencies that a commit bumps are not searched".into(),
            (false, _) => "the job's depth stops at commits".into(),
        })
    }

    fn stretch(&self, finding: &Finding) -> Option<Stretch> {
        let hidden: Vec<u32> =
            finding.candidates.iter().copied().filter(|&candidate| self.standing(candidate).verdicts() == 0).collect();
        let (&first, &last) = hidden.first().zip(hidden.last()).filter(|_| finding.doubt == Some(Doubt::Untestable))?;
        let tried = hidden.iter().find(|&&revision| self.standing(revision).is_untestable());
        Some(Stretch {
            first: self.side(first, Reading::Other),
            last: self.side(last, Reading::Other),
            count: hidden.len(),
            why: tried
                .map_or("the job skips them".into(), |&revision| self.evidence.why_untestable(self.rules, revision)),
        })
    }

    fn side(&self, index: u32, typical: Reading) -> Side {
        let revision = self.history.at(index);
        let measured = summary(self.standing(index));
        let package =
            revision.package.as_ref().zip(self.built(index)).and_then(|(name, built)| built.packages.get(name));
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
            unit: measured.map(|_| self.evidence.unit(self.history).to_owned()).filter(|unit| !unit.is_empty()),
            output: self.evidence.sample_reading(index, typical).map(|run| excerpt(&run.output())),
        }
    }

    pub fn trial(&self, revision: u32, standing: &Standing) -> Option<Trial> {
        let (good, bad) = (self.standing(self.history.good), self.standing(self.history.bad));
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
        let detail = (standing.verdicts() == 0).then(|| self.evidence.why_untestable(self.rules, revision));
        Some(Trial {
            revision: self.history.at(revision).id.clone(),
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
