//! No text makes the reader panic or take more than linear time.

use std::fs;
use std::time::{Duration, Instant};

use bisectrix_reader::{Command, Thread, parse_command, read};
use rand::prelude::*;

fn exercise(text: &str) {
    let mut reading = read(&Thread { comments: vec![text], ..Thread::from_file(text) }, &["julia"], None);
    if let Some(Ok(Command::Bisect(overrides))) = parse_command(&format!("/bisect\n{text}"), &["julia"]) {
        reading.apply(&overrides);
    }
    parse_command(&format!("/bisect {text}"), &["julia"]);
    assert!(reading.question().is_none_or(|question| !question.text.contains(['@', '#'])));
}

#[test]
fn mutated_reports_never_panic() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports")).unwrap();
    let mut paths: Vec<_> = folder
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect();
    paths.sort();
    let texts: Vec<Vec<char>> = paths.iter().map(|path| fs::read_to_string(path).unwrap().chars().collect()).collect();
    let marks = [
        "```", "\n", "é", "→", "\u{2003}", "<!--", "~~", "|", "'", "julia> ", "$ ", "<<E", " 1.2 ", ", not ",
        "\nEDIT: ", "\\", "(",
    ];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..500 {
        let mut text = texts.choose(&mut random).unwrap().clone();
        for _ in 0..random.random_range(1..30) {
            let at = random.random_range(0..=text.len());
            let end = text.len().min(at + random.random_range(0..8));
            let other = texts.choose(&mut random).unwrap();
            let piece: Vec<char> = match random.random() {
                true => marks.choose(&mut random).unwrap().chars().collect(),
                false => other[random.random_range(0..other.len())..].iter().take(40).copied().collect(),
            };
            text.splice(at..end, piece);
        }
        exercise(&String::from_iter(text));
    }
}

#[test]
fn time_is_linear() {
    const GROWTH: u32 = 32;
    let fastest = |text: &str, tries| -> Duration {
        let time = |_| {
            let start = Instant::now();
            exercise(text);
            start.elapsed()
        };
        (0..tries).map(time).min().unwrap()
    };
    let pieces = [
        "```\n",
        "<!--",
        "<pre>",
        "`",
        "~~a",
        "[",
        "> ",
        " ",
        "x = 1\n\nand so it goes\n",
        "julia> begin\n",
        "$ cat <<E\n",
        "$ a \\\n",
        "works on 1.2, ",
        "EDIT: 1.2 fails, not 1.3\n",
        "| 1.2 | ok |\n",
        "-a ",
        "```\nimport a\nf(\"a.cl\")\n```\n",
        "# a\n",
    ];
    for piece in pieces {
        let count = 2000 / piece.len();
        let small = fastest(&piece.repeat(count), 2);
        let large = piece.repeat(count * GROWTH as usize);
        // Quadratic work would grow by GROWTH again; the margin and the retries absorb a busy machine.
        let limit = small * GROWTH * 8 + Duration::from_millis(200);
        assert!((0..3).any(|_| fastest(&large, 1) < limit), "{piece:?} takes more than {limit:?}");
    }
}
