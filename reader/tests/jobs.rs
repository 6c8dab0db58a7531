//! The keys that labels do not cover, replies, and overrides.

use bisectrix_reader::{Command, Reading, Thread, Topic, parse_command, read};
use serde_json::json;

const TOOLCHAINS: [&str; 3] = ["julia", "nvrtc", "pocl"];
const PLAIN_JULIA: &str = "# Stands in for a GPU kernel on an A100.\nusing InteractiveUtils\n\nf(x) = x + 1\nf(1)\n";

fn reading(text: &str) -> Reading {
    read(&Thread::from_file(text), &TOOLCHAINS, None)
}

fn apply(reading: &mut Reading, comment: &str) {
    let Some(Ok(Command::Bisect(overrides))) = parse_command(comment, &TOOLCHAINS) else { panic!("{comment}") };
    reading.apply(&overrides);
}

#[test]
fn plain_julia_needs_no_gpu_and_no_packages() {
    let reading = reading(&format!(
        "Seen on an A100: fine on 1.8.5, fails on 1.9.1 with --check-bounds=no\n```julia\n{PLAIN_JULIA}```"
    ));
    let wanted = json!({
        "toolchain": "julia", "good": "1.8.5", "bad": "1.9.1", "flags": ["--check-bounds=no"],
        "repro": "repro.jl", "contents": {"repro.jl": PLAIN_JULIA},
    });
    assert_eq!((json!(reading.job), reading.question()), (wanted, None));
}

#[test]
fn ways_to_name_the_ends() {
    let phrasings = [
        "Works on 1.8, 1.9 fails.",
        "1.8 works, 1.9 and 1.10 fail.",
        "works on 1.7 and 1.8 but not on 1.9",
        "Fails on 1.9 but not 1.8.",
        "This regressed between 1.8 and 1.9.",
        "Hangs with 1.9, 1.8 was fine",
        "It fails on 1.9. It did not on 1.8.",
        "Anything newer than 1.8 throws; this is from 1.9.",
        "In 1.8. This code works fine. But in 1.9. I get an error.",
        "Works with julia1.8 and fails with Julia1.9.",
        "There is a drop in speed, which I traced back to the update from 1.8 to 1.9.",
        "1.8 ✅ 1.9 ❌",
        "good: 1.8 bad: 1.9",
        "Broken on 1.9 (1.8 is fine).",
        "Broken on 1.9 (works on 1.8).",
        "It no longer compiles on v1.9. v1.8 was fine. I have not tried 1.7.",
        "It used to work in 1.8 and fails to compile in 1.9.",
        "No error on 1.8; on 1.9, it throws.",
        "I downgraded from 1.9 to 1.8 and the crash went away.",
        "Fails on 1.9, works on 1.8. On 1.9 without the flag it works.",
        "1.9 is 3.5x slower than 1.8.",
        "Julia 1.8 takes 2.1 s and Julia 1.9 takes 9.7 s.",
        "With 1.8 it prints 6, with 1.9 it crashes.",
        "Passes on 1.7 through 1.8, fails from 1.9 onwards.",
        "Regression from 1.8: on 1.9 this hangs.",
        "I can reproduce on 1.9 and master, cannot reproduce on 1.8.",
        "| version | works |\n|---|---|\n| 1.8 | yes |\n| 1.9 | no |",
        "| 1.8 | 1.9 |\n|---|---|\n| ok | crash |",
        "Works on 1.7, fails on 1.8.\n\nEDIT: 1.8 is fine after all, 1.9 is the one that fails.",
    ];
    let misread = phrasings.map(|prose| {
        let job = json!(reading(&format!("{prose}\n```julia\n{PLAIN_JULIA}```")).job);
        if [&job["good"], &job["bad"]] == ["1.8", "1.9"] {
            String::new()
        } else {
            format!("{prose} {} {}\n", job["good"], job["bad"])
        }
    });
    assert!(misread.concat().is_empty(), "{}", misread.concat());
}

#[test]
fn a_later_comment_corrects_the_body() {
    let body = format!("Fine on 1.8.5, fails on 1.9.1.\n```julia\n{PLAIN_JULIA}```");
    let comments = vec!["> Fine on 1.8.5\n\nActually 1.8.5 fails too. 1.7.3 works."];
    let job = read(&Thread { title: "", body: &body, comments }, &TOOLCHAINS, None).job;
    assert_eq!([&job["good"], &job["bad"]], ["1.7.3", "1.8.5"]);
}

#[test]
fn the_repository_hints_at_the_component() {
    let thread = Thread::from_file("5.4.3 works, 5.5.0 fails\n```julia\nusing Adapt, CUDA\ncu([1])\n```");
    let job = read(&thread, &TOOLCHAINS, Some("JuliaGPU/CUDA.jl")).job;
    assert_eq!([&job["toolchain"], &job["packages"]], [&json!("CUDA.jl"), &json!(["Adapt"])]);
}

#[test]
fn packages_errors_and_metrics() {
    let job = |text| json!(reading(text).job);
    assert_eq!(job(include_str!("reports/split-over-blocks.md"))["packages"], json!(["AMDGPU@1.0.1"]));
    assert_eq!(job(include_str!("reports/details-blocks.md"))["lock"], json!(null));
    assert_eq!(job(include_str!("reports/several-files-version-table.md"))["files"], json!(["spin.cl"]));
    assert_eq!(
        job(include_str!("reports/pip-transcript.md"))["check"],
        json!({"reported": "RuntimeError: PassManager::run failed"})
    );
    assert!(job(include_str!("reports/slowdown-timings.md"))["check"]["metric"].is_string());
}

#[test]
fn a_value_shown_at_a_prompt_is_printed() {
    let job = reading("```\n>>> x = 3\n>>> x + 1\n5\n```").job;
    assert_eq!(job["contents"]["repro.py"], "x = 3\nprint(x + 1)\n");
}

#[test]
fn a_whole_manifest_is_the_lock() {
    let manifest = "julia_version = \"1.10.4\"\nmanifest_format = \"2.0\"\n\n[[deps.CUDA]]\ngit-tree-sha1 = \"0a1b\"\nversion = \"5.5.0\"\n";
    let job =
        reading(&format!("Julia 1.9 works, 1.10 fails\n```julia\nusing CUDA\ncu([1])\n```\n```toml\n{manifest}```"))
            .job;
    assert_eq!([&job["lock"], &job["contents"]["Manifest.toml"]], ["Manifest.toml", manifest]);
}

#[test]
fn overrides_settle_questions() {
    let mut disputed = reading(include_str!("reports/ask-contradictory-versions.md"));
    assert_eq!(disputed.question().unwrap().command, "/bisect pypi:cupy good=VERSION bad=VERSION");
    apply(&mut disputed, "/bisect good=13.4.0 bad=13.5.0");
    assert_eq!(disputed.question(), None);

    let mut tied = reading(include_str!("reports/two-upgrades.md"));
    apply(&mut tied, "/bisect CUDA.jl");
    assert_eq!((tied.question(), &tied.job["good"]), (None, &json!("5.4.3")));

    let mut bare = reading("Fine on 1.8.5, fails on 1.9.1.");
    assert_eq!(bare.question().unwrap().about, Topic::Repro);
    apply(&mut bare, "/bisect\n```julia\nerror(1)\n```");
    assert_eq!((bare.question(), &bare.job["toolchain"], &bare.job["bad"]), (None, &json!("julia"), &json!("1.9.1")));
}
