//! Writes a search's findings and evidence up for the report.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat};

use super::bisection::{Bisection, Found};
use super::dimension::Dimension;
use super::packages;
use crate::report::{Change, ChangeKind, PackageChange, Side, Stretch, Trial, Verdict, rounded};
use crate::search::noise::{FAILURES, Tally};
use crate::search::{Doubt, Finding};
use crate::spec::same_package;
use crate::text::clipped;
use crate::verdict::Reading;

pub fn change(bisection: &Bisection, dimension: &Dimension, Found { finding, kind, .. }: &Found) -> Change {
    let finding = &with_possible_return(bisection, finding.clone(), *kind);
    let good_side = |revision| side(bisection, revision, Reading::is_right);
    let bad_side =
        |revision| side(bisection, revision, |reading| matches!(reading, Reading::Shown | Reading::Measured(_)));
    let (before, after) = match kind {
        ChangeKind::Regression => (good_side(finding.before), bad_side(finding.after)),
        ChangeKind::Fix => (bad_side(finding.before), good_side(finding.after)),
    };
    Change {
        kind: *kind,
        toolchain: dimension.toolchain.clone(),
        repository: public_repository(bisection),
        can_continue: false,
        before,
        after,
        candidates: finding.candidates.iter().map(|&candidate| bisection.history.at(candidate).id.clone()).collect(),
        // Rounded down, so that it never claims more than was shown.
        confidence: ((finding.confidence * 1e6).floor() / 1e6).min(0.999_999),
        untestable: untestable_stretch(bisection, finding),
        doubt: finding.doubt.map(|doubt| describe_doubt(bisection, finding, doubt)),
        also_changed: also_changed(bisection, dimension, finding),
        patch: None,
        files: Vec::new(),
        inside: None,
        stopped: None,
    }
}

/// After a revert that cannot be tested, any commit may have made the change again, until one is seen to have it.
fn with_possible_return(bisection: &Bisection, mut finding: Finding, kind: ChangeKind) -> Finding {
    let Some(Doubt::UntestableRevert(revert)) = finding.doubt else { return finding };
    let descends = bisection.history.descendants(revert);
    let has_change = |tally: Tally| tally.runs() > 0 && (tally.shown > 0) == (kind == ChangeKind::Regression);
    let seen = bisection.stats.iter().find(|(at, stats)| descends[**at as usize] && has_change(stats.tally));
    if let Some((&seen, _)) = seen {
        finding.candidates.extend(bisection.history.line(revert, seen));
        finding.after = seen;
    }
    finding
}

fn public_repository(bisection: &Bisection) -> Option<String> {
    let git = bisection.job.toolchain_of(&bisection.space.history.source)?.recipe.git.clone()?;
    // An address with an `@` may hold a password.
    (git.starts_with("http") && !git.contains('@') && !bisection.history.is_releases()).then_some(git)
}

/// What a revision was installed with and what `setup` added, less the toolchain's own packages.
pub fn dependencies(bisection: &Bisection, dimension: &Dimension, revision: u32) -> BTreeMap<String, String> {
    let toolchain = bisection.job.toolchain_of(&dimension.source);
    let own = toolchain.as_ref().map_or(&[][..], |toolchain| toolchain.recipe.packages());
    let mut versions = BTreeMap::new();
    for (name, package) in bisection.view.built(revision).into_iter().flat_map(|built| &built.packages) {
        if !own.contains(name) {
            versions.insert(name.clone(), package.version.clone());
        }
    }
    if let Some(set_up) = bisection.view.evidence.runs.packages(&bisection.space.stack(revision)) {
        versions.extend(set_up.clone());
    }
    versions
}

fn also_changed(bisection: &Bisection, dimension: &Dimension, finding: &Finding) -> Vec<PackageChange> {
    let sides = [finding.before, finding.after];
    // A release that comes as several packages has its own version on all of them.
    let is_part_of_release = |package: &PackageChange| {
        let is_installed =
            |&side| bisection.view.built(side).is_some_and(|built| built.packages.contains_key(&package.name));
        let has_version_of =
            |version: &Option<String>, side| version.as_ref().is_none_or(|own| *own == bisection.history.at(side).id);
        sides.iter().any(is_installed)
            && has_version_of(&package.before, finding.before)
            && has_version_of(&package.after, finding.after)
    };
    let library = bisection.job.toolchain_of(&dimension.source).and_then(|toolchain| toolchain.recipe.library.clone());
    let is_the_library =
        |package: &PackageChange| library.as_ref().is_some_and(|own| same_package(&own.package, &package.name));

    let [old, new] = sides.map(|revision| dependencies(bisection, dimension, revision));
    let mut changes = packages::changes(&old, &new);
    changes.retain(|package| !is_part_of_release(package) && !is_the_library(package));
    changes
}

fn describe_doubt(bisection: &Bisection, finding: &Finding, doubt: Doubt) -> String {
    let fail_otherwise = finding.candidates.iter().any(|&candidate| bisection.stats.of(candidate).other_failures > 0);
    let is_measured = |&candidate: &u32| candidate != finding.after && bisection.stats.of(candidate).verdicts() > 0;
    match doubt {
        Doubt::Untestable if fail_otherwise => {
            "the revisions between the good and the bad ones do something else, which is neither good nor the symptom. That may be an earlier form of this bug, or another bug that hides where this one began".into()
        }
        Doubt::Untestable if bisection.view.evidence.check.metric.is_some() && finding.candidates.iter().any(is_measured) => {
            "the measurement varies from build to build, so the revisions next to the change could be on either side of it".into()
        }
        Doubt::Untestable => {
            "revisions that cannot be tested lie next to the change, and any of them may have made it".into()
        }
        Doubt::MergedBranch => "the measurement changes with a merged branch that forked before an earlier change; bisect that branch in a job of its own".into(),
        Doubt::InheritedFrom(parent) => format!(
            "the change arrives with this merge, but its parent {} has it already, from a branch older than the range; give an older revision to start from",
            bisection.name(parent)
        ),
        Doubt::UntestableRevert(revert) => format!(
            "the change first comes with {}, but {} seems to undo it and cannot be tested. So a later commit may have made it again",
            bisection.name(finding.candidates[0]),
            bisection.name(revert)
        ),
        Doubt::WithinBuildNoise => {
            "the measurement varies so much from build to build that a change of this size may be chance".into()
        }
        Doubt::TooNoisy => "the repro is too erratic to tell these candidates apart".into(),
        Doubt::Unfinished => {
            "the job ran out of time; raise `budget` and run the job again, which reuses what it has built or downloaded".into()
        }
    }
}

fn untestable_stretch(bisection: &Bisection, finding: &Finding) -> Option<Stretch> {
    if finding.doubt != Some(Doubt::Untestable) {
        return None;
    }
    let stats = &bisection.stats;
    let untested: Vec<u32> = finding.candidates.iter().copied().filter(|&at| stats.of(at).verdicts() == 0).collect();
    let side =
        |&revision: &u32| side(bisection, revision, |reading| matches!(reading, Reading::Other | Reading::OtherResult));
    let why = match untested.iter().find(|&&revision| stats.of(revision).is_untestable()) {
        Some(&revision) => bisection.view.why_untestable(revision),
        None => "the job skips them".to_owned(),
    };
    Some(Stretch { first: side(untested.first()?), last: side(untested.last()?), count: untested.len(), why })
}

/// `is_typical` chooses the run whose output is quoted.
pub(super) fn side(bisection: &Bisection, index: u32, is_typical: fn(&Reading) -> bool) -> Side {
    let (revision, stats, view) = (bisection.history.at(index), bisection.stats.of(index), &bisection.view);
    let package = revision.package.as_ref().and_then(|name| view.built(index)?.packages.get(name));
    let date = revision.time.and_then(|time| DateTime::from_timestamp(time, 0));
    let unit = view.classifier.symptom.unit();
    Side {
        id: revision.id.clone(),
        subject: revision.subject.clone(),
        author: revision.author.clone(),
        date: date.map(|date| date.to_rfc3339_opts(SecondsFormat::Secs, true)),
        pull_request: bisection.history.pull_request(index),
        cherry_picked_from: revision.cherry_picked_from.clone(),
        build: package.map(|package| package.build.clone()),
        value: stats.median(),
        spread: stats.standard_deviation().map(rounded),
        unit: (!stats.values.is_empty() && !unit.is_empty()).then(|| unit.to_owned()),
        output: view.first_run(index, is_typical).map(|run| excerpt(&run.output())),
    }
}

/// Nothing, for a revision that has not been tried.
pub fn trial(bisection: &Bisection, revision: u32) -> Option<Trial> {
    let stats = bisection.stats.of(revision);
    let (good, bad) = (bisection.stats.of(bisection.history.good), bisection.stats.of(bisection.history.bad));
    let medians = good.median().zip(bad.median());
    let is_nearer_bad = |value: f64| medians.is_some_and(|(good, bad)| (value - bad).abs() < (value - good).abs());
    // A race is bad too, though a later revision has made it steady.
    let is_far_worse_than_good = || good.tally.shown == 0 && good.tally.clean >= 10 && stats.tally.shown >= 3;
    let is_bad = || match stats.median() {
        Some(value) => is_nearer_bad(value),
        None if stats.tally.clean == 0 => true,
        None => {
            stats.tally.shown > 0 && FAILURES.ln_odds_of_bad(stats.tally, bad.tally, Tally::default()) > 0.0
                || is_far_worse_than_good()
        }
    };
    let verdict = match stats.verdicts() {
        0 if stats.other_failures > 0 => Verdict::Other,
        0 if stats.is_untestable() => Verdict::Unbuildable,
        0 => return None,
        _ if is_bad() => Verdict::Bad,
        _ => Verdict::Good,
    };
    let id = |revision| bisection.history.at(revision).id.clone();
    if let Some(twin) = bisection.view.identical_to(revision) {
        let detail = Some(format!("not run, since its build is identical to that of {}", bisection.name(twin)));
        return Some(Trial {
            revision: id(revision),
            toolchain: None,
            verdict,
            runs: 0,
            showed: 0,
            detail,
            value: None,
        });
    }
    Some(Trial {
        revision: id(revision),
        toolchain: None,
        verdict,
        runs: stats.attempts(),
        showed: stats.tally.shown + stats.measured().filter(|&value| is_nearer_bad(value)).count() as u32,
        detail: (stats.verdicts() == 0).then(|| bisection.view.why_untestable(revision)),
        value: stats.median(),
    })
}

/// The start and the end of an output, which is where errors are.
pub fn excerpt(output: &str) -> String {
    const LINES_AT_EACH_END: usize = 20;
    let mut lines: Vec<String> = output.lines().map(|line| clipped(line, 240)).collect();
    if lines.len() > 2 * LINES_AT_EACH_END + 1 {
        let middle = LINES_AT_EACH_END..lines.len() - LINES_AT_EACH_END;
        let gap = format!("[{} lines left out]", middle.len());
        lines.splice(middle, [gap]);
    }
    lines.join("\n")
}
