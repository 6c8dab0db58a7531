//! The readings of a report in the simulator, for a failure and for a slowdown.

mod simulator;

use bisectrix_engine::report::{Outcome, Report};
use bisectrix_engine::spec::Fit;
use simulator::stacks::{SYMPTOMS, StackWorld, Symptom, changes};

fn reading(change: &str, keys: &str) -> String {
    format!("[[rehearsal.readings]]\nchanged = ['{change}']\nkeys = {{ {keys} }}\n")
}

fn fits(report: &Report) -> Vec<Fit> {
    report.rehearsal.as_ref().unwrap().tries.iter().map(|tried| tried.fit).collect()
}

fn changed(report: &Report) -> &[String] {
    &report.rehearsal.as_ref().unwrap().changed
}

/// The rehearsal's tables must come after all the job's other keys.
fn world(keys: &str, rehearsal: &str) -> StackWorld<'static> {
    let keys = format!("depth = 'release'\n{keys}\n[rehearsal]\n{rehearsal}");
    StackWorld::new(keys, |run| run.at("kernelc") >= 24 && !run.has_flag("-O0"))
}

#[test]
fn a_reading_that_matches_costs_no_build_and_no_run_more() {
    const ENDS: &str = "good = '1.0'\nbad = '1.6'";
    let rehearsed = world(ENDS, &reading("never tried", "flags = ['-O0']"));
    let plain = StackWorld::new(format!("depth = 'release'\n{ENDS}"), |run| run.at("kernelc") >= 24);
    for symptom in SYMPTOMS {
        let (report, usual) = (rehearsed.bisect(symptom, 1).report, plain.bisect(symptom, 1).report);
        assert_eq!((changes(&report), fits(&report)), (vec!["kernelc 1.3".to_owned()], vec![Fit::Matches]));
        assert_eq!(report.stats.builds, usual.stats.builds);
        assert!(report.stats.runs <= usual.stats.runs + 1, "{} and {}", report.stats.runs, usual.stats.runs);
    }
}

#[test]
fn the_first_reading_that_matches_is_searched() {
    let others = [("no such release", "bad = '9.9'"), ("no flag", "flags = []"), ("too late", "flags = ['-g']")];
    let others: String = others.map(|(change, keys)| reading(change, keys)).concat();
    let report = world("good = '1.0'\nbad = '1.6'\nflags = ['-O0']", &others).bisect(Symptom::Failure, 1).report;
    assert_eq!(changes(&report), ["kernelc 1.3"]);
    assert_eq!(fits(&report), [Fit::Passes, Fit::Misread, Fit::Matches]);
    assert_eq!(changed(&report), ["no flag"]);
    assert_eq!(report.stats.downloads, Some(report.stats.builds));
}

#[test]
fn if_none_matches_the_likeliest_that_runs_gets_a_longer_look() {
    let others = reading("an older end", "bad = '1.1'") + &reading("no such release", "bad = '9.9'");
    let mut rare = world("good = '1.0'\nbad = '1.6'", &others);
    rare.rate = 0.25;
    let reports = (1..=12).map(|seed| rare.bisect(Symptom::Failure, seed).report);
    let missed_at_first: Vec<_> = reports.filter(|report| fits(report)[0] == Fit::Passes).collect();
    assert!(!missed_at_first.is_empty());
    for report in missed_at_first {
        assert_eq!((changes(&report), changed(&report)), (vec!["kernelc 1.3".to_owned()], &[][..]));
    }
}

#[test]
fn a_version_that_is_not_on_offer_gives_way_to_its_neighbour_unless_a_person_gave_it() {
    const ENDS: &str = "good = '1.1.2'\nbad = '1.5.0-DEV.7'";
    for symptom in SYMPTOMS {
        let report = world(ENDS, "").bisect(symptom, 1).report;
        assert_eq!(changes(&report), ["kernelc 1.3"]);
        assert_eq!(changed(&report)[0], "used kernelc 1.1, since 1.1.2 is not on offer");
        assert_eq!(changed(&report)[1], "used kernelc 1.5, since 1.5.0-DEV.7 is not on offer");
    }
    assert_eq!(world(ENDS, "ends = 'given'").bisect(Symptom::Failure, 1).report.outcome, Outcome::Error);
}

#[test]
fn a_question_lists_every_try_and_names_no_revision() {
    let report = world("bad = '8.0'", &reading("another", "bad = '9.9'")).bisect(Symptom::Failure, 1).report;
    assert_eq!((report.outcome, fits(&report)), (Outcome::Inconclusive, vec![Fit::Misread; 2]));
    assert!(report.question().is_some() && report.trials.is_empty(), "{report:#?}");
}

#[test]
fn a_reported_error_that_never_shows_is_not_reproduced_even_with_no_good_end() {
    let report = world("bad = '1.1'\ncheck.reported = 'no such error'", "").bisect(Symptom::Failure, 1).report;
    assert_eq!((report.outcome, fits(&report)), (Outcome::NotReproduced, vec![Fit::Passes]));
}

#[test]
fn a_good_end_that_fails_is_met_with_another_good_end_and_not_another_bad_one() {
    let others = reading("an older bad end", "bad = '1.5'") + &reading("an older good end", "good = '1.0'");
    let report = world("good = '1.4'\nbad = '1.6'", &others).bisect(Symptom::Failure, 1).report;
    assert_eq!(fits(&report), [Fit::NoGoodEnd, Fit::Matches]);
    assert_eq!(changes(&report), ["kernelc 1.3"]);
}

#[test]
fn a_bad_release_that_cannot_be_tested_gives_way_to_a_later_one_unless_a_person_gave_it() {
    let bisect = |rehearsal| {
        let mut broken = world("good = '1.0'\nbad = '1.4'", rehearsal);
        broken.cannot_be_set_up = Box::new(|run| run.at("kernelc") == 40);
        broken.bisect(Symptom::Failure, 1).report
    };
    let report = bisect("");
    assert_eq!((changes(&report), fits(&report)), (vec!["kernelc 1.3".to_owned()], vec![Fit::Misread, Fit::Matches]));
    assert_eq!(changed(&report), ["used kernelc 1.5, since 1.4 cannot be tested"]);
    assert_eq!(fits(&bisect("ends = 'given'")), [Fit::Misread]);
}
