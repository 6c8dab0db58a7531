//! What a watch concludes from reports that real runs would bring about only by chance.

use bisectrix_engine::input;
use bisectrix_engine::job::{Job, JobRequest};
use bisectrix_engine::report::{ErrorKind, Outcome, Report, Trial, Verdict};
use bisectrix_engine::spec::{ReproStatus, WatchState, WatchStep, Watched, Witness};
use bisectrix_engine::toolchain::Catalog;
use bisectrix_engine::watch::{Learned, learn, news};

/// After a check of the revision 9 that finds no change.
fn after(repro: ReproStatus, outcome: Outcome, verdicts: &[(&str, Verdict)]) -> Learned {
    let request: JobRequest = input::from_toml("toolchain = 'nvrtc'\nrepro = 'k'\ncontents.k = ''").unwrap();
    let test = matches!(repro, ReproStatus::Failing { .. }).then(|| "9".to_owned());
    let state = WatchState { newest: Some("9".into()), repro: Some(repro), ..WatchState::default() };
    let watch = Some(Box::new(Watched { step: WatchStep::Check, state }));
    let job = Job { watch, test, ..request.freeze(&Catalog::built_in()).unwrap() };
    let trial = |&(revision, verdict): &(&str, Verdict)| Trial {
        revision: revision.to_owned(),
        toolchain: None,
        verdict,
        runs: 9,
        showed: 0,
        detail: None,
        value: None,
    };
    let (trials, error) = (verdicts.iter().map(trial).collect(), Some(ErrorKind::Infrastructure));
    let report = Report {
        trials,
        error: error.filter(|_| outcome == Outcome::Error),
        ..Report::bare(outcome, Some("why".into()))
    };
    assert_eq!(news(&job, &report), None);
    learn(&job, &report).unwrap()
}

fn passing(since: &str, latest: &str) -> ReproStatus {
    ReproStatus::Passing { since: since.into(), latest: latest.into() }
}

#[test]
fn a_rare_failure_that_was_missed_is_searched_for_from_the_first_pass() {
    let missed = after(passing("1", "8"), Outcome::Inconclusive, &[("8", Verdict::Bad), ("9", Verdict::Bad)]);
    assert_eq!((missed.state.repro, missed.state.newest, missed.check_again), (Some(passing("1", "1")), None, true));

    let always = after(passing("1", "1"), Outcome::Inconclusive, &[("1", Verdict::Bad), ("9", Verdict::Bad)]);
    assert_eq!((always.state.repro, always.check_again), (Some(ReproStatus::failing(None, "9", Witness::Runs)), false));
}

#[test]
fn a_revision_that_tells_nothing_is_never_compared_with() {
    let broken = after(passing("1", "8"), Outcome::Inconclusive, &[("9", Verdict::Unbuildable)]);
    assert_eq!((broken.state.repro, broken.trouble), (Some(passing("1", "8")), Some("why".into())));

    let fault = after(passing("1", "8"), Outcome::Error, &[("9", Verdict::Good)]);
    assert_eq!((fault.state.repro, fault.state.newest, fault.trial), (Some(passing("1", "8")), None, None));
    assert_eq!(after(passing("1", "8"), Outcome::Inconclusive, &[]).state.newest, None);
}

#[test]
fn ends_that_do_not_fail_as_was_thought_give_way_to_runs() {
    let failing = |witness| ReproStatus::failing(Some("1"), "2", witness);
    let passes = |witness| after(failing(witness), Outcome::NotReproduced, &[("2", Verdict::Good)]).state.repro;
    assert_eq!(passes(Witness::Request), Some(passing("2", "2")));
    assert_eq!(passes(Witness::Runs), Some(ReproStatus::Unknown));

    let both = after(failing(Witness::Request), Outcome::NeverWorked, &[("1", Verdict::Bad), ("2", Verdict::Bad)]);
    assert_eq!(both.state.repro, Some(ReproStatus::failing(None, "2", Witness::Runs)));
}
