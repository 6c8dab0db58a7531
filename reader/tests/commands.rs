//! The `/bisect` command.

use bisectrix_reader::{Command, parse_command};
use serde_json::{Value, json};

fn parse(comment: &str) -> Option<Result<Command, String>> {
    parse_command(comment, &["julia", "nvrtc", "pocl"])
}

fn keys(comment: &str) -> Value {
    match parse(comment) {
        Some(Ok(Command::Bisect(overrides) | Command::Fix(overrides))) => json!(overrides.keys),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_command_starts_a_line_outside_quotes_and_code() {
    for comment in [
        "> /bisect",
        "> try\n/bisect",
        "```\n/bisect\n```",
        "    /bisect",
        "`/bisect`",
        "`a\n/bisect\nb`",
        "<!--\n/bisect\n-->",
        "try /bisect",
        "/bisection",
    ] {
        assert_eq!(parse(comment), None, "{comment}");
    }
    assert_eq!(keys("\u{feff}Thanks!\r\n/bisect\r\nLet's see."), json!({}));
}

#[test]
fn verbs() {
    assert_eq!(parse("/bisect cancel"), Some(Ok(Command::Cancel)));
    assert_eq!(parse("/bisect Retry"), Some(Ok(Command::Retry)));
    assert_eq!(parse("/bisect wrong it's only docs"), Some(Ok(Command::Wrong)));
    assert_eq!(parse("/bisect help"), Some(Ok(Command::Help)));
    assert!(matches!(parse("/bisect fix bad=1.9"), Some(Ok(Command::Fix(_)))));
    assert!(
        matches!(parse("/bisect test #665 gpu=amd"), Some(Ok(Command::Test { revision, .. })) if revision == "pull/665")
    );
}

#[test]
fn keys_get_their_types() {
    assert_eq!(
        keys(
            "/bisect CUDA.jl good=1.10 skip=a,b skip=c confidence=0.9 env.X=1 packages=oneAPI#pull/665 check.metric=‘(\\d+) ms’ — —inline=no"
        ),
        json!({
            "toolchain": "CUDA.jl", "good": "1.10", "skip": ["a", "b", "c"], "confidence": 0.9, "env": {"X": "1"},
            "packages": ["oneAPI#pull/665"], "check": {"metric": "(\\d+) ms"}, "flags": ["--inline=no"],
        })
    );
}

#[test]
fn blocks_give_the_job_and_the_repro() {
    assert_eq!(
        keys("/bisect bad=1.11\n```toml\ngood = 1.10\nbad = 1.12\n```\n```julia\njulia> error(1)\nERROR: 1\n```"),
        json!({"good": "1.10", "bad": "1.11", "repro": "repro.jl", "contents": {"repro.jl": "error(1)\n"}})
    );
}

#[test]
fn mistakes_are_explained_safely() {
    for (comment, advice) in [
        ("/bisect cancle", "did you mean `cancel`?"),
        ("/bisect god=1", "did you mean `good`?"),
        ("/bisect check.metrc=x", "did you mean `metric`?"),
        ("/bisect good='1", "never closed"),
        ("/bisect test", "needs a revision"),
        ("/bisect julia good=VERSION", "Replace `VERSION`"),
        ("/bisect confidence=high", "takes a number"),
        ("/bisect --good 1", "after `--`"),
        ("/bisect\n```toml\ngood = \n```", "not valid TOML"),
        ("/bisect @some`one#1", "`someone1`"),
        ("/bisect https://example.org", "`example.org`"),
    ] {
        let error = parse(comment).unwrap().unwrap_err();
        assert!(error.contains(advice), "{comment}: {error}");
    }
}
