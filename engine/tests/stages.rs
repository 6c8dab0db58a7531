//! Each stage of a job in the simulator, for a failure and for a slowdown.

mod simulator;

use std::collections::BTreeSet;

use bisectrix_engine::report::{ChangeKind, Outcome, Report, Verdict};
use bisectrix_engine::task::{Observation, Task};
use bisectrix_engine::{Decision, Investigation, Situation};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use simulator::driver::Trace;
use simulator::stacks::{Conditions, Dependency, LOAD_ERROR, SYMPTOMS, StackWorld, Symptom, changes, describe, layer};

const BY_COMMIT: &str = "good = '@0'\nbad = '@60'\n";

/// Bisects with each symptom, checks the changes, and returns the reports.
#[track_caller]
fn check(world: &StackWorld, expected: &[&str]) -> [Box<Report>; 2] {
    let reports = SYMPTOMS.map(|symptom| world.bisect(symptom, 1).report);
    for (report, symptom) in reports.iter().zip(SYMPTOMS) {
        assert_eq!(changes(report), expected, "{symptom:?}: {report:#?}");
    }
    reports
}

/// From the commit of `kernelc` numbered `at`, the dependency is at `after` and no longer at `before`.
fn bumped(name: &str, at: u32, [before, after]: [u32; 2]) -> Dependency<'_> {
    Dependency { name, commit_for: Box::new(move |commit| if commit < at { before } else { after }) }
}

#[test]
fn a_release_is_followed_to_its_commit_as_far_as_the_depth_allows() {
    let world =
        |keys: &str| StackWorld::new(format!("good = '1.0'\nbad = '1.6'\n{keys}"), |run| run.at("kernelc") >= 24);
    check(&world(""), &["kernelc 1.3 > kernelc @24"]);
    for report in check(&world("depth = 'release'"), &["kernelc 1.3"]) {
        assert_eq!(report.changes[0].stopped.as_deref(), Some("the job's depth is \"release\""));
    }
}

#[test]
fn a_fix_is_followed_down_too() {
    let world = StackWorld::new("bad = '1.1'\nfind = 'fix'", |run| run.at("kernelc") < 37);
    for report in check(&world, &["kernelc 1.4 > kernelc @37"]) {
        assert!(report.changes[0].levels().all(|level| level.kind == ChangeKind::Fix), "{report:#?}");
    }
}

#[test]
fn with_no_good_end_the_search_goes_back() {
    let broken_at =
        |bad: &str, culprit| StackWorld::new(format!("bad = '{bad}'"), move |run| run.at("kernelc") >= culprit);
    check(&broken_at("1.6", 24), &["kernelc 1.3 > kernelc @24"]);
    // From a commit, the release before it is tried first.
    check(&broken_at("@57", 53), &["kernelc @53"]);
    check(&broken_at("@57", 24), &["kernelc 1.3 > kernelc @24"]);
    let [failure, slowdown] = check(&broken_at("1.6", 0), &[]);
    assert_eq!((failure.outcome, slowdown.outcome), (Outcome::NeverWorked, Outcome::NotReproduced));
}

#[test]
fn a_good_end_that_fails_too_is_searched_past() {
    let world = StackWorld::new("good = '1.4'\nbad = '1.6'", |run| run.at("kernelc") >= 24);
    let report = world.bisect(Symptom::Failure, 1).report;
    assert_eq!(changes(&report), ["kernelc 1.3 > kernelc @24"]);
    assert!(report.notes.iter().any(|note| note.starts_with("The revision given as `good` fails too")), "{report:#?}");
    // Two equal measurements do not show that anything is wrong.
    assert_eq!(world.bisect(Symptom::Slowdown, 1).report.outcome, Outcome::NotReproduced);
}

#[test]
fn the_search_goes_back_through_a_held_layer_when_the_toolchain_never_worked() {
    let keys = format!("bad = '1.6'{}", layer("runtime", "version = '@60'"));
    check(&StackWorld::new(keys, |run| run.at("runtime") >= 41), &["runtime @41"]);
}

/// A job on a library, where every project has 61 releases.
fn library_world<'a>(keys: &str, shows_bug: impl Fn(&Conditions) -> bool + 'a) -> StackWorld<'a> {
    let keys = format!("toolchain = 'AMDGPU.jl'\ndepth = 'release'\nrepro = 'r.jl'\ncontents.'r.jl' = ''\n{keys}");
    StackWorld { has_patch_releases: true, ..StackWorld::new(keys, shows_bug) }
}

const HELD_JULIA: &str = "\n[[layers]]\ntoolchain = 'julia'\nversion = '1.4.1'";

/// The revisions of a layer that were run.
fn installs(trace: &Trace, layer: &str) -> usize {
    let revision = |observation: &Observation| match &observation.task {
        Task::Run(run) => Some(run.stack.layer(layer)?.revision.clone()),
        _ => None,
    };
    trace.started.iter().filter_map(revision).collect::<BTreeSet<_>>().len()
}

/// A package that `setup` always solves to this commit's release.
fn solved(name: &str, commit: u32) -> Dependency<'_> {
    Dependency { name, commit_for: Box::new(move |_| commit) }
}

#[track_caller]
fn assert_note(report: &Report, text: &str) {
    assert!(report.notes.iter().any(|note| note.contains(text)), "no note says {text:?}: {report:#?}");
}

#[test]
fn a_part_whose_older_releases_cannot_be_tested_is_soon_left_for_the_next() {
    for (ends, symptoms) in [("bad = '1.5.4'", &SYMPTOMS[..]), ("good = '1.5'\nbad = '1.5.4'", &[Symptom::Failure])] {
        for (trouble, oldest_usable) in (0..3).flat_map(|trouble| [(trouble, 50), (trouble, 33)]) {
            let mut world = library_world(&format!("{ends}{HELD_JULIA}"), |run| run.at("julia") >= 41);
            *[&mut world.cannot_be_set_up, &mut world.does_not_load, &mut world.fails_otherwise][trouble] =
                Box::new(move |run| run.at("AMDGPU") < oldest_usable);
            for &symptom in symptoms {
                let trace = world.bisect(symptom, 1);
                assert_eq!(changes(&trace.report), ["julia 1.4.1"], "{symptom:?}: {:#?}", trace.report);
                assert_note(&trace.report, "No older AMDGPU.jl was seen to work: none is good back to");
                assert!(installs(&trace, "AMDGPU.jl") <= 12, "{:#?}", trace.report);
            }
        }
    }
}

#[test]
fn good_releases_that_a_stride_steps_over_are_found() {
    // Before the next part is tried, if they border on the bad ones.
    let keys = format!("bad = '1.5.4'{HELD_JULIA}");
    let mut world = library_world(&keys, |run| run.at("AMDGPU") >= 35 && run.at("julia") >= 41);
    world.does_not_load = Box::new(|run| run.at("AMDGPU") < 33);
    check(&world, &["AMDGPU.jl 1.3.5"]);
    // And when no other part helps, if they do not.
    let mut world = library_world(&keys, |run| run.at("AMDGPU") >= 38);
    world.does_not_load = Box::new(|run| !(5..20).contains(&run.at("AMDGPU")) && run.at("AMDGPU") < 38);
    assert_eq!(changes(&world.bisect(Symptom::Failure, 1).report), ["AMDGPU.jl 1.3.8?"]);
}

#[test]
fn a_part_whose_search_stops_does_not_end_the_others() {
    let mut world =
        StackWorld::new(format!("bad = '@57'{}", layer("runtime", "version = '@60'")), |run| run.at("runtime") >= 41);
    world.cannot_be_set_up = Box::new(|run| run.at("kernelc") < 57);
    world.unlisted.push("kernelc");
    check(&world, &["runtime @41"]);
}

#[test]
fn the_search_goes_back_through_the_job_s_packages_and_then_those_that_were_solved() {
    let world = |keys: &str, guilty: &'static str| StackWorld {
        packages: vec![solved("atomics", 50), solved("blas", 50), solved("fft", 50), solved("random", 0)],
        ..StackWorld::new(format!("bad = '1.6'\npackages = ['fft@1.5']\n{keys}"), move |run| run.at(guilty) >= 33)
    };
    for report in check(&world("", "fft"), &["fft.jl 1.4 > fft.jl @33"]) {
        assert!(report.trials.iter().all(|trial| trial.toolchain.as_deref() != Some("atomics.jl")), "{report:#?}");
    }
    for report in check(&world("depth = 'release'", "blas"), &["blas.jl 1.4"]) {
        assert_note(&report, "No older release of these packages was seen to work: fft.jl, atomics.jl.");
    }
    for report in check(&StackWorld { unlisted: vec!["fft.jl"], ..world("", "blas") }, &["blas.jl 1.4 > blas.jl @33"]) {
        assert_note(&report, "Older releases of fft.jl were not searched");
    }
    for seed in 0..10 {
        let flaky = StackWorld { rate: 0.5, workers: 2, ..world("good = '1.4'", "blas") };
        assert_eq!(changes(&flaky.bisect(Symptom::Failure, seed).report), ["blas.jl 1.4 > blas.jl @33"], "{seed}");
    }
}

#[test]
fn of_many_packages_those_that_the_failure_names_are_searched_and_the_rest_are_listed() {
    let names: Vec<String> = (0..100).map(|number| format!("lib{number:02}")).collect();
    let mut world = StackWorld::new("bad = '1.6'\ndepth = 'release'\npackages = ['lib00']", |run| run.at("lib77") > 47);
    world.packages = names.iter().map(|name| solved(name, 50)).collect();
    world.has_patch_releases = true;
    let unnamed = world.bisect(Symptom::Failure, 1);
    assert_eq!(unnamed.report.outcome, Outcome::NeverWorked);
    assert_note(&unnamed.report, "were not searched; add one to `layers` to search it: lib12.jl, lib13.jl");
    assert_eq!((installs(&unnamed, "lib11.jl"), installs(&unnamed, "lib12.jl")), (4, 0));

    world.backtrace = "\n [1] launch()\n   @ Lib77 ~/packages/Lib77/src/launch.jl:3\n";
    let named = world.bisect(Symptom::Failure, 1);
    assert_eq!((changes(&named.report), installs(&named, "lib01.jl")), (vec!["lib77.jl 1.4.8".to_owned()], 0));
}

#[test]
fn a_package_is_not_blamed_when_making_a_layer_of_it_is_what_cures_the_symptom() {
    let mut world = StackWorld::new("bad = '1.6'\npackages = ['blas']", |run| !run.has_layer("blas.jl"));
    world.packages.push(solved("blas", 50));
    check(&world, &[]);
}

#[test]
fn a_failure_to_load_is_searched_in_whichever_part_brings_it() {
    let reported = format!("check.reported = '{LOAD_ERROR}'");
    let cases = [
        ("good = '1.1'\nbad = '1.5'".to_owned(), "AMDGPU", "AMDGPU.jl 1.4.7"),
        (format!("good = '1.1'\nbad = '1.5'\n{reported}"), "AMDGPU", "AMDGPU.jl 1.4.7"),
        ("bad = '1.5'".to_owned(), "AMDGPU", "AMDGPU.jl 1.4.7"),
        ("bad = '1.5'".to_owned(), "blas", "blas.jl 1.4.7"),
        (format!("bad = '1.5'\n{reported}"), "julia", "julia 1.4.7"),
        ("bad = '1.5'\ncheck.fails_with = 'libhip'".to_owned(), "julia", "julia 1.4.7"),
    ];
    for (keys, guilty, expected) in cases {
        let mut world = library_world(&keys, |_| false);
        world.packages.push(solved("blas", 50));
        world.does_not_load = Box::new(move |run| run.at(guilty) >= 47);
        let trace = world.bisect(Symptom::Failure, 1);
        assert_eq!(changes(&trace.report), [expected], "{keys}: {:#?}", trace.report);
        if guilty == "AMDGPU" {
            assert_eq!(installs(&trace, "julia"), if keys.contains("reported") { 1 } else { 6 }, "{keys}");
        }
    }
}

#[test]
fn a_host_on_which_the_ends_load_is_preferred_and_a_release_that_does_not_load_is_then_not_judged() {
    // The pattern matches the load error too.
    let keys = "good = '1.1'\nbad = '1.5'\ncheck.fails_with = '(?i)error'";
    let mut world = library_world(keys, |run| run.at("AMDGPU") >= 44);
    world.does_not_load = Box::new(|run| run.at("julia") >= 50 || (20..40).contains(&run.at("AMDGPU")));
    let report = world.bisect(Symptom::Failure, 1).report;
    assert_eq!(changes(&report), ["AMDGPU.jl 1.4.4"], "{report:#?}");
    assert_note(
        &report,
        "julia 1.4.9 is the newest on which both the good and the bad versions can be set up. On 1.6, setup fails with: UndefVarError",
    );
    assert!(report.trials.iter().any(|trial| trial.verdict == Verdict::Unbuildable), "{report:#?}");
}

#[test]
fn find_all_goes_on_to_the_fix() {
    let world = StackWorld::new("good = '@0'\nbad = '@20'\nfind = 'all'", |run| (7..33).contains(&run.at("kernelc")));
    for report in check(&world, &["kernelc @7", "kernelc @33"]) {
        let kinds: Vec<ChangeKind> = report.changes.iter().map(|change| change.kind).collect();
        assert_eq!(kinds, [ChangeKind::Regression, ChangeKind::Fix]);
    }
    let unfixed = StackWorld::new("good = '@0'\nbad = '@20'\nfind = 'all'", |run| run.at("kernelc") >= 7);
    for report in check(&unfixed, &["kernelc @7"]) {
        assert!(report.notes.iter().any(|note| note.starts_with("No later revision")), "{report:#?}");
    }
}

#[test]
fn find_all_sees_a_failure_come_and_go_between_the_ends() {
    let world = StackWorld::new(format!("{BY_COMMIT}find = 'all'"), |run| {
        (7..25).contains(&run.at("kernelc")) || run.at("kernelc") >= 48
    });
    assert_eq!(changes(&world.bisect(Symptom::Failure, 1).report), ["kernelc @7", "kernelc @25", "kernelc @48"]);
}

fn three_layers() -> String {
    format!("{BY_COMMIT}{}{}", layer("driver", BY_COMMIT), layer("runtime", BY_COMMIT))
}

#[test]
fn the_guilty_layer_is_bisected_and_the_others_are_cleared() {
    for report in check(&StackWorld::new(three_layers(), |run| run.at("driver") >= 13), &["driver @13"]) {
        assert_eq!(report.cleared, ["kernelc", "runtime"]);
    }
}

#[test]
fn two_layers_are_guilty_together_or_each_by_itself() {
    let together = StackWorld::new(three_layers(), |run| run.at("driver") >= 13 && run.at("runtime") >= 44);
    for report in check(&together, &["driver @13", "runtime @44"]) {
        assert_eq!(report.together, ["driver", "runtime"]);
    }
    let each = StackWorld::new(three_layers(), |run| run.at("driver") >= 13 || run.at("runtime") >= 44);
    for report in check(&each, &["runtime @44", "driver @13"]) {
        assert!(report.together.is_empty() && report.cleared == ["kernelc"], "{report:#?}");
    }
}

#[test]
fn layers_that_cannot_be_mixed_are_not_blamed() {
    let mut world = StackWorld::new(format!("{BY_COMMIT}{}", layer("runtime", BY_COMMIT)), |run| run.at("kernelc") > 5);
    world.cannot_be_set_up = Box::new(|run| run.at("kernelc") != run.at("runtime"));
    for report in check(&world, &[]) {
        assert!(report.reason.as_ref().unwrap().contains("cannot be tested separately"), "{report:#?}");
    }
}

#[test]
fn a_bumped_pin_is_entered_only_if_it_is_guilty() {
    let with_pins =
        |world| StackWorld { submodules: vec![bumped("backend", 24, [5, 50]), bumped("docs", 24, [1, 2])], ..world };
    let guilty = with_pins(StackWorld::new(BY_COMMIT, |run| run.at("backend") >= 31));
    for report in check(&guilty, &["kernelc @24 > backend @31"]) {
        assert_eq!(report.cleared, ["docs"]);
    }
    let innocent = with_pins(StackWorld::new(BY_COMMIT, |run| run.at("kernelc") >= 24));
    for report in check(&innocent, &["kernelc @24"]) {
        assert_eq!(report.cleared, ["backend", "docs"]);
    }
}

#[test]
fn a_bump_that_cannot_be_undone_is_made_on_the_parent() {
    let mut world = StackWorld::new(BY_COMMIT, |run| run.at("backend") >= 31);
    world.submodules.push(bumped("backend", 24, [5, 50]));
    world.cannot_be_set_up = Box::new(|run| run.at("kernelc") >= 24 && run.at("backend") < 50);
    check(&world, &["kernelc @24 > backend @31"]);
}

#[test]
fn a_package_that_a_commit_forces_is_tried_apart_from_it() {
    let keys = format!("{BY_COMMIT}packages = ['blas']");
    let with_blas = |world| StackWorld { packages: vec![bumped("blas", 24, [10, 50])], ..world };
    let guilty = with_blas(StackWorld::new(&keys, |run| run.at("blas") >= 33));
    check(&guilty, &["kernelc @24? > blas.jl 1.4 > blas.jl @33"]);
    let innocent = with_blas(StackWorld::new(&keys, |run| run.at("kernelc") >= 24));
    for report in check(&innocent, &["kernelc @24"]) {
        assert_eq!(report.cleared, ["blas.jl"]);
    }
}

#[test]
fn a_library_is_bisected_on_the_newest_host_that_suits_both_ends() {
    let keys = "toolchain = 'CUDA.jl'\ngood = '1.1'\nbad = '1.5'\nrepro = 'r.jl'\ncontents.'r.jl' = ''";
    let mut world = StackWorld::new(keys, |run| run.at("CUDA") >= 24);
    world.cannot_be_set_up = Box::new(|run| run.at("CUDA") < 20 && run.at("julia") > 40);
    for report in check(&world, &["CUDA.jl 1.3 > CUDA.jl @24"]) {
        assert!(report.notes[0].starts_with("julia 1.4 is the newest on which both"), "{report:#?}");
    }
}

#[test]
fn the_flags_and_variables_that_matter_are_found() {
    let keys = format!("{BY_COMMIT}flags = ['-g', '-O3', '-arch', 'sm_80']\nenv = {{ MODE = 'fast', TRACE = '1' }}");
    let world = StackWorld::new(keys, |run| run.at("kernelc") >= 24 && run.has_flag("-O3") && run.has_variable("MODE"));
    for report in check(&world, &["kernelc @24"]) {
        assert_eq!(report.flags.needed, ["-O3", "MODE=fast"]);
        assert_eq!(report.flags.irrelevant, ["-g", "-arch", "sm_80", "TRACE=1"]);
    }
}

#[test]
fn the_repro_s_own_arguments_stay_behind_the_separator_and_in_their_places() {
    let keys = format!("{BY_COMMIT}flags = ['-g', '-O3', '--', 'first', '100', 'last', '--size', '3', '-v']");
    let world = StackWorld::new(keys, |run| {
        let before: Vec<&String> = run.flags().iter().take_while(|flag| *flag != "--").collect();
        assert!(before.iter().all(|flag| ["-g", "-O3"].contains(&flag.as_str())), "{:?}", run.flags());
        run.at("kernelc") >= 24 && ["-O3", "100", "--size"].iter().all(|flag| run.has_flag(flag))
    });
    for report in check(&world, &["kernelc @24"]) {
        assert_eq!(report.flags.needed, ["-O3", "first", "100", "--size", "3"]);
        assert_eq!(report.flags.irrelevant, ["-g", "last", "-v"]);
    }
}

#[test]
fn the_change_is_tried_on_each_control_that_has_a_worker() {
    let keys =
        format!("{BY_COMMIT}gpu = 'amd'\ncontrols = [{{ gpu = 'apple' }}, {{ gpu = 'nvidia' }}, {{ gpu = 'intel' }}]");
    let mut world = StackWorld::new(keys, |run| run.at("kernelc") >= 24 && run.gpu() != Some("nvidia"));
    world.gpus = vec!["nvidia".into(), "intel".into()];
    for report in check(&world, &["kernelc @24"]) {
        let controls: Vec<String> = report.controls.iter().map(ToString::to_string).collect();
        let expected = [
            "apple: not run; no worker has such a GPU",
            "nvidia (a card by nvidia): good on both sides of the change",
            "intel (a card by intel): the same change causes the symptom there too",
        ];
        assert_eq!(controls, expected);
    }
}

#[test]
fn one_revision_is_tested_against_the_ends() {
    for (revision, verdict) in [("@23", Verdict::Good), ("@24", Verdict::Bad)] {
        let world = StackWorld::new(format!("{BY_COMMIT}test = '{revision}'"), |run| run.at("kernelc") >= 24);
        for report in check(&world, &[]) {
            assert_eq!((report.outcome, report.tested.unwrap().verdict), (Outcome::Tested, verdict));
        }
    }
}

/// A stack with every kind of part, a bug in one of them, and the answer that is right.
fn random_world(rng: &mut SmallRng) -> (StackWorld<'static>, String) {
    let guilty = ["kernelc", "runtime", "backend", "blas"][rng.random_range(0..4)];
    let culprit = rng.random_range(11..=50);
    let ends = ["good = '1.0'\nbad = '1.6'\n", BY_COMMIT][rng.random_range(0..2)];
    let keys = format!(
        "{ends}packages = ['blas']\nflags = ['-g', '-O3']\ncontrols = [{{ gpu = 'amd' }}]{}",
        layer("runtime", BY_COMMIT)
    );
    let mut world = StackWorld::new(keys, move |run| run.at(guilty) >= culprit && run.has_flag("-O3"));
    world.submodules.push(bumped("backend", rng.random_range(1..=60), [10, 50]));
    world.packages.push(bumped("blas", rng.random_range(1..=60), [10, 50]));
    world.gpus.push("amd".into());
    world.workers = rng.random_range(1..=4);
    world.rate = [1.0, 0.5][rng.random_range(0..2)];
    (world, format!("{} @{culprit}", guilty.replace("blas", "blas.jl")))
}

#[test]
fn on_random_stacks_the_answer_is_the_commit_with_the_bug() {
    for seed in 0..40 {
        let (world, expected) = random_world(&mut SmallRng::seed_from_u64(seed));
        for symptom in SYMPTOMS {
            let report = world.bisect(symptom, seed).report;
            let answers: Vec<String> = report.changes.iter().map(|change| describe(change.answer())).collect();
            assert_eq!(answers, [expected.as_str()], "seed {seed}, {symptom:?}: {report:#?}");
            assert_eq!(report.flags.needed, ["-O3"], "seed {seed}, {symptom:?}");
        }
    }
}

#[test]
fn a_restart_in_any_stage_leads_to_the_same_task() {
    let next_task = |world: &StackWorld, symptom, observations: &[Observation]| -> Task {
        let mut investigation = Investigation::new(world.job(symptom)).unwrap();
        for observation in observations {
            investigation.observe(observation.clone());
        }
        match investigation.decide(&Situation { free: 1, gpus: &world.gpus, ..Situation::default() }) {
            Decision::Continue(mut plan) => plan.start.remove(0).task,
            Decision::Finish(report) => panic!("it ended early: {report:#?}"),
        }
    };
    for seed in 0..4 {
        let world = StackWorld { workers: 1, ..random_world(&mut SmallRng::seed_from_u64(seed)).0 };
        for symptom in SYMPTOMS {
            let observations = world.bisect(symptom, seed).observations();
            for count in (0..observations.len()).step_by(3) {
                assert_eq!(next_task(&world, symptom, &observations[..count]), observations[count].task);
            }
        }
    }
}

#[test]
fn a_build_s_time_limit_is_learned_from_other_builds_of_its_own_layer() {
    let world = StackWorld::new(three_layers(), |run| run.at("driver") >= 13);
    let mut layers_built = Vec::new();
    for observation in world.bisect(Symptom::Failure, 1).observations() {
        let Task::Build(build) = observation.task else { continue };
        // Every build here takes 20 s.
        assert_eq!(build.limit_seconds, layers_built.contains(&build.layer).then_some(220.0), "{build:?}");
        layers_built.push(build.layer);
    }
    assert!(layers_built.len() > 6);
}

#[test]
fn a_toolchain_that_is_kept_whole_has_the_same_builds_with_any_repro() {
    use bisectrix_engine::{input, job::JobRequest, toolchain::Catalog};
    let request = |keys: &str| {
        let text = format!("toolchain = {{ extends = 'llvm', git = '/src/llvm' }}\n{keys}");
        input::from_toml::<JobRequest>(&text).unwrap()
    };
    let mut catalog = Catalog::built_in();
    let followed = request("").freeze_for_builds(&catalog).unwrap().toolchain;
    let of_job = |catalog: &Catalog| request("repro = 'r.ll'\ncontents.'r.ll' = ''").freeze(catalog).unwrap().toolchain;
    assert_ne!(of_job(&catalog).build_inputs(), followed.build_inputs());
    catalog.keep_whole(&followed);
    assert_eq!(of_job(&catalog).build_inputs(), followed.build_inputs());
}
