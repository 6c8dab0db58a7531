//! Histories with more in them than one bug: noise, other failures, and bugs that change their form.

mod simulator;

use std::sync::Arc;

use bisectrix_engine::report::{Outcome, Report, Verdict};
use bisectrix_engine::task::{Exit, Step};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use simulator::messy::{Case, Judged};
use simulator::{Bill, World, fails, job, line, normal, ran};

const WARNING: &str = "warning: -ffoo is deprecated\n";

fn prints(stdout: &str) -> Step {
    ran(Exit::SUCCESS, stdout, "")
}

fn error(stderr: &str) -> Step {
    ran(Exit::Code(1), "", stderr)
}

fn aborts(stderr: &str) -> Step {
    ran(Exit::Signal(6), "", stderr)
}

/// On a line of 60 commits.
fn bisect(keys: &str, seed: u64, run: impl Fn(u32, &mut SmallRng) -> Step) -> Bill {
    World::new(job(keys), Arc::new(line(60)), |index, _, rng| run(index, rng)).bisect(seed)
}

/// Commits 0 to 19 print 42, 20 to 39 do `middle`, and the rest do `last`.
fn three_stretches(middle: &Step, last: &Step) -> Bill {
    bisect("", 0, |index, _| [&prints("42"), middle, last, last][index as usize / 20].clone())
}

#[track_caller]
fn always_finds(culprit: u32, keys: &str, run: impl Fn(u32, &mut SmallRng) -> Step) {
    for seed in 0..20 {
        let bill = bisect(keys, seed, &run);
        assert_eq!(bill.culprits(), [culprit], "seed {seed}: {:#?}", bill.report);
    }
}

fn stretches(report: &Report) -> Vec<(&str, &str, Verdict)> {
    report.behaviours.iter().map(|own| (own.from.as_str(), own.to.as_str(), own.verdict)).collect()
}

#[test]
fn another_behaviour_before_the_symptom_has_both_of_its_edges_shown() {
    let assertion = |line, code| {
        error(&format!(
            "Traceback (most recent call last):\n  File \"repro.py\", line {line}, in <module>\n    assert {code}\nAssertionError"
        ))
    };
    let unreachable = |file| aborts(&format!("UNREACHABLE executed at /src/llvm/lib/{file}.cpp:120!"));
    let thrown = |what| aborts(&format!("terminate called after throwing an instance of 'Error'\n  what():  {what}"));
    let pairs = [
        (assertion(11, "out.dtype == float16"), assertion(25, "allclose(out, ref)"), "out.dtype == float16"),
        (error("CUDA error 218"), error("CUDA error 700"), "218"),
        (unreachable("CodeGen/RegAlloc"), unreachable("Target/Lowering"), "RegAlloc"),
        (thrown("no device found"), thrown("layout not supported"), "no device found"),
        (prints("41"), error("error: verifier: broken store"), "`41`"),
        (prints("41"), prints("7"), "`41`"),
        (error("wrong: got 41, expected 42"), error("wrong: got 7, expected 42"), "got 41"),
        (ran(Exit::TimedOut, "", ""), aborts("Assertion `sv' failed."), "hangs"),
    ];
    for (middle, last, quoted) in pairs {
        let report = three_stretches(&middle, &last).report;
        let expected = [("0", "19", Verdict::Good), ("20", "39", Verdict::Other), ("40", "60", Verdict::Bad)];
        assert_eq!((report.outcome, &stretches(&report)[..]), (Outcome::Narrowed, &expected[..]), "{middle:?}");
        let headline = report.headline(str::to_owned);
        assert!(headline.starts_with("Worked until 20 ") && headline.contains(quoted), "{headline}");
        assert!(headline.ends_with("from 40 it shows the symptom"), "{headline}");
    }
}

#[test]
fn a_header_or_a_trailer_does_not_make_another_bug() {
    let (bug, noise) = ("error: cannot select vec4 store\n", "error: in function k:\n");
    let forms = [format!("{noise}{bug}"), format!("{bug}fatal: the job cannot go on\n"), format!("{WARNING}{bug}")];
    for form in forms {
        assert_eq!(three_stretches(&error(bug), &error(&form)).culprits(), [20], "{form}");
        assert_eq!(three_stretches(&error(&form), &error(bug)).culprits(), [20], "{form}");
    }
}

#[test]
fn a_crash_whose_signal_varies_is_one_bug() {
    always_finds(23, "", |index, rng| match index {
        ..23 => prints("42"),
        _ if rng.random_bool(0.5) => ran(Exit::Signal(11), "", ""),
        _ => aborts("free(): invalid pointer"),
    });
}

#[test]
fn a_wild_jump_is_known_by_its_pass() {
    let crash = |pass: &str, frame: &str| {
        let dump = format!("Stack dump:\n1.\tRunning pass '{pass}' on function '@k'\n#0 0x55d0aa llvm::{frame}(int)");
        ran(Exit::Signal(11), "", &dump)
    };
    let bill = three_stretches(&crash("Selection", "lowerLoad"), &crash("Selection", "emitNops"));
    assert_eq!(bill.culprits(), [20]);
    assert_eq!(bill.report.symptom.unwrap(), "run crashes with SIGSEGV in the pass 'Selection'");
    assert_eq!(three_stretches(&crash("Folding", "run"), &crash("Selection", "run")).report.outcome, Outcome::Narrowed);
}

#[test]
fn the_symptom_is_the_line_that_a_person_would_quote() {
    let symptom = |stderr| three_stretches(&prints("42"), &error(stderr)).report.symptom.unwrap();
    assert_eq!(
        symptom(
            "Instruction does not dominate all uses!\n  %3 = load i32\nllc: error: 'k.ll': input module cannot be verified"
        ),
        "run fails with: Instruction does not dominate all uses!"
    );
    assert_eq!(
        symptom(
            "Traceback (most recent call last):\n  File \"repro.py\", line 9, in <module>\n    assert out == 3\nAssertionError"
        ),
        "run fails with: assert out == 3 (repro.py:9)"
    );
}

#[test]
fn noise_takes_no_blame_and_hides_no_bug_however_rare() {
    let noises: [fn(&mut Step, u32); 5] = [
        |step, _| step.stderr.insert_str(0, WARNING),
        |step, _| step.stdout.insert_str(0, "=== kernelc ===\n"),
        |step, index| step.stdout.insert_str(0, &format!("kernelc build {index}\n")),
        |step, index| step.stdout += &format!("\ntook 3.{index} ms"),
        |step, _| step.stdout = step.stdout.replace("7.5", "7.5000001"),
    ];
    let bugs = [(prints("41\n7.5"), 1.0), (prints("41\n7.5"), 0.1), (fails(), 0.3)];
    for (noise, (bug, rate)) in noises.iter().flat_map(|noise| bugs.iter().map(move |bug| (noise, bug))) {
        for (seed, noise_from) in [(0, 10), (1, 50)] {
            let bill = bisect("", seed, |index, rng| {
                let mut step = if index >= 30 && rng.random_bool(*rate) { bug.clone() } else { prints("42\n7.5") };
                if index >= noise_from {
                    noise(&mut step, index);
                }
                step
            });
            assert_eq!(bill.culprits(), [30], "{:#?}", bill.report);
        }
    }
}

#[test]
fn rows_in_any_order_hide_no_wrong_value() {
    always_finds(17, "", |index, rng| {
        let mut rows = ["block 0: 5", "block 1: 15", if index < 17 { "block 2: 25" } else { "block 2: 24" }];
        rows.shuffle(rng);
        prints(&rows.join("\n"))
    });
}

#[test]
fn drift_in_a_repro_s_own_check_is_not_the_bug() {
    let got = |value| error(&format!("mismatch: got {value}, expected 7.5"));
    let bill = three_stretches(&got("7.5000001"), &got("0.0"));
    assert_eq!(bill.culprits(), [40]);
    assert!(bill.report.notes[0].starts_with("39 counts as good, since it is off only in the last digits"));
}

#[test]
fn a_timing_that_starts_to_allocate_is_found_among_sizes_that_drift() {
    always_finds(31, "", |index, rng| {
        let warm = if index < 31 { "" } else { " (90.00 k allocations: 2.747 MiB)" };
        let time = rng.random_range(100..999);
        prints(&format!("  0.03{time} seconds (4.{index} k allocations: 210.{index} KiB)\n  0.001{time} seconds{warm}"))
    });
}

#[test]
fn noise_alone_is_not_reproduced_and_the_check_that_is_offered_finds_it() {
    let before = prints("a = 1\nb = 7.5\ntook 3 ms");
    let cases = [
        (Step { stderr: WARNING.into(), ..before.clone() }, "+warning"),
        (prints("Using the new back end\na = 1\nb = 7.5\ntook 3 ms"), "+Using"),
        (prints("a = 1\nb = 7.5000001\ntook 3 ms"), "+b = 7.5000001"),
        (prints("a = 1\nb = 7.5\ntook 9 ms"), "+took 9 ms"),
    ];
    for (after, line) in cases {
        let run = |index, _: &mut SmallRng| if index < 25 { before.clone() } else { after.clone() };
        let Bill { report, builds, .. } = bisect("", 0, run);
        assert_eq!((report.outcome, builds), (Outcome::NotReproduced, 0), "{after:?}");
        assert!(report.difference.unwrap().contains(line));
        let reason = report.reason.unwrap();
        assert_eq!(bisect(&reason[reason.find("[check]").unwrap()..], 0, run).culprits(), [25], "{reason}");
    }
}

#[test]
fn code_that_keeps_changing_is_listed_within_a_bounded_number_of_builds() {
    let code = |version: u32| {
        let lines = "ld st mov add mul mad cvt setp selp bra bar ret and xor".split(' ');
        prints(
            &(lines.map(|name| format!("{name}.u32 %r1, %r2;\n")).collect::<String>()
                + &format!("shl %r3, {version};")),
        )
    };
    let report = bisect("", 0, |index, _| code(index / 16)).report;
    let starts: Vec<&str> = report.behaviours.iter().map(|own| own.from.as_str()).collect();
    assert_eq!((report.outcome, starts), (Outcome::Narrowed, vec!["0", "16", "32", "48"]));
    assert!(report.behaviours[2].difference.as_ref().unwrap().contains("-shl %r3, 1;\n+shl %r3, 2;"));

    let bill = World::new(job(""), Arc::new(line(2000)), |index, _, _| code(index / 10)).bisect(0);
    assert!(bill.culprits().is_empty() && bill.builds <= 42 && bill.report.behaviours.len() > 10, "{:#?}", bill.report);
}

#[test]
fn a_race_is_blamed_and_not_the_commit_that_makes_it_steady() {
    always_finds(
        14,
        "",
        |index, rng| {
            if index >= 41 || index >= 14 && rng.random_bool(0.2) { fails() } else { prints("42") }
        },
    );
}

#[test]
fn a_commit_with_the_files_of_its_parent_is_never_named() {
    let mut history = line(20);
    history.revisions[8].same_tree = true;
    let run = |index, _, _: &mut SmallRng| if index < 8 { prints("42") } else { fails() };
    let report = World::new(job(""), Arc::new(history), run).bisect(0).report;
    assert_eq!(report.outcome, Outcome::Inconclusive);
    assert!(report.reason.unwrap().contains("the two have the same files"));
}

#[test]
fn after_a_revert_that_cannot_be_tested_the_return_of_the_bug_is_a_candidate() {
    for first_landing in [5, 10, 15, 20, 25] {
        let mut history = line(60);
        history.revisions[40].reverts = Some(first_landing);
        history.revisions[40..44].iter_mut().for_each(|revision| revision.skipped = true);
        let is_bad = |index| (first_landing..40).contains(&index) || index >= 43;
        let run = |index, _, _: &mut SmallRng| if is_bad(index) { fails() } else { prints("42") };
        let bill = World::new(job(""), Arc::new(history), run).bisect(0);
        assert_eq!(bill.report.outcome, Outcome::Narrowed);
        assert_eq!(bill.candidates(), [first_landing, 40, 41, 42, 43, 44, 45, 46, 47]);
    }
}

#[test]
fn a_first_landing_that_cannot_be_tested_is_still_known_to_be_reverted() {
    let mut history = line(60);
    history.revisions[40].reverts = Some(10);
    history.revisions[10].skipped = true;
    let run =
        |index, _, _: &mut SmallRng| if (10..40).contains(&index) || index >= 43 { fails() } else { prints("42") };
    assert_eq!(World::new(job(""), Arc::new(history), run).bisect(0).culprits(), [43]);
}

#[test]
fn a_bug_whose_fix_was_reverted_is_blamed_on_the_commit_that_made_it() {
    let bisect = |made: u32, reverts: &[(usize, u32)], is_bad: &dyn Fn(u32) -> bool| {
        let mut history = line(200);
        reverts.iter().for_each(|&(at, of)| history.revisions[at].reverts = Some(of));
        let run = |index, _, _: &mut SmallRng| if is_bad(index) { fails() } else { prints("42") };
        let bill = World::new(job(""), Arc::new(history), run).bisect(0);
        assert_eq!(bill.culprits(), [made]);
        bill.report.notes
    };
    for made in [1, 20, 39] {
        let notes = bisect(made, &[(170, 40)], &|index| (made..40).contains(&index) || index >= 170);
        assert_eq!(notes, ["The symptom was gone for a while. It came back at 170, which takes back changes of 40."]);
    }
    // The revert makes the bug itself; what it reverts was no fix; the fix lands again; it lands a change again.
    bisect(170, &[(170, 40)], &|index| index >= 170);
    bisect(170, &[(170, 40)], &|index| (20..60).contains(&index) || index >= 170);
    bisect(170, &[(90, 10), (120, 90)], &|index| {
        (5..10).contains(&index) || (90..120).contains(&index) || index >= 170
    });
    bisect(170, &[(40, 20), (170, 40)], &|index| (20..40).contains(&index) || index >= 170);
}

const METRIC: &str = r"check.metric = 'median: (\S+)'";

#[test]
fn the_offset_of_each_build_is_not_a_step() {
    let mut found = 0;
    for seed in 0..40 {
        let bill = bisect(METRIC, seed, |index, rng| {
            let offset = 0.03 * normal(&mut rand::SeedableRng::seed_from_u64(seed * 100 + u64::from(index)));
            let level = if index < 37 { 100.0 } else { 120.0 };
            prints(&format!("median: {}", level * (1.0 + offset) * (1.0 + 0.005 * normal(rng))))
        });
        assert!(bill.candidates().contains(&37) && bill.culprits().iter().all(|&named| named == 37), "seed {seed}");
        found += bill.culprits().len();
    }
    assert!(found >= 30, "{found}");
}

#[test]
fn builds_that_differ_with_no_step_between_them_blame_nobody() {
    let blames = |&seed: &u64| {
        let bill = World::new(job(METRIC), Arc::new(line(500)), |index, _, rng| {
            let offset = 0.03 * normal(&mut rand::SeedableRng::seed_from_u64(seed * 1000 + u64::from(index)));
            prints(&format!("median: {}", 100.0 * (1.0 + offset) * (1.0 + 0.005 * normal(rng))))
        });
        !bill.bisect(seed).culprits().is_empty()
    };
    assert_eq!((0..200).filter(blames).collect::<Vec<u64>>(), [0; 0]);
}

#[test]
fn a_number_that_never_varies_needs_two_runs() {
    let bill = bisect(METRIC, 0, |index, _| prints(if index < 37 { "median: 3" } else { "median: 34" }));
    assert_eq!(bill.culprits(), [37]);
    assert!(bill.report.trials.iter().all(|trial| trial.runs <= 2), "{:#?}", bill.report.trials);
    assert_eq!(bill.report.changes[0].after.measurement().unwrap(), "34");
}

#[test]
fn a_last_good_revision_that_prints_something_else_is_pointed_out() {
    let bill = three_stretches(&prints("42"), &fails());
    assert_eq!((bill.culprits(), &bill.report.notes[..]), (vec![40], &[][..]));
    let results = |index| if index < 20 { "42" } else { "41" };
    let run = |index, _: &mut SmallRng| if index < 40 { prints(results(index)) } else { fails() };
    let bill = bisect("check.fails_with = 'barrier'", 0, run);
    assert_eq!(bill.culprits(), [40]);
    assert_eq!(
        bill.report.notes,
        ["39 lacks the symptom, but its output has changed too: it prints `41` in place of `42`."]
    );
}

#[test]
fn a_limit_that_every_revision_hits_is_not_a_bug_that_was_always_there() {
    let history = Arc::new(bisectrix_engine::history::History { base_is_oldest: true, ..line(20) });
    let report = World::new(job(""), history, |_, _, _| ran(Exit::TimedOut, "", "")).bisect(0).report;
    assert_eq!(report.outcome, Outcome::Inconclusive);
    assert!(report.reason.unwrap().contains("raise `timeout`"));
}

#[test]
fn a_search_for_all_changes_mentions_the_other_failures_that_it_met() {
    let bill = bisect("find = 'all'", 0, |index, _| match index {
        10..25 => error("error: unknown type size"),
        45.. => fails(),
        _ => prints("42"),
    });
    assert_eq!(bill.culprits(), [45]);
    assert!(bill.report.notes.iter().any(|note| note.contains("unknown type size")), "{:?}", bill.report.notes);
}

#[test]
fn generated_cases_are_never_blamed_on_the_wrong_commit() {
    let mut found = 0;
    for seed in 0..100 {
        let case = Case::new(seed);
        let judged = case.bisect().1;
        assert_ne!(judged, Judged::WronglyBlamed, "seed {seed}: {:?}", case.features);
        found += u32::from(judged == Judged::Found);
    }
    assert!(found >= 85, "{found}");
}
