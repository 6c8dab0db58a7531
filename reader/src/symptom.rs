//! What the report says goes wrong.

use serde_json::{Value, json};

use crate::document::Part;
use crate::lines;
use crate::repro::Repro;

const LONGEST_LINE: usize = 300;

/// The job's `check`.
pub fn find(parts: &[Part], repro: Option<&Repro>) -> Option<Value> {
    let is_slowdown = parts.iter().any(|part| match part {
        Part::Prose(line) => {
            regex!(r"(?i)\bslow|performance|times as long|longer than|faster|\d ?(?:[nμµum]s|seconds)\b").is_match(line)
        }
        Part::Output(text) => seconds(text).is_some(),
        _ => false,
    });
    let reported =
        parts.iter().filter_map(|part| if let Part::Output(text) = part { telling_lines(text) } else { None }).next();
    match reported {
        Some(reported) => Some(json!({ "reported": reported })),
        None if is_slowdown => metric(&repro?.files[&repro?.main]),
        None => parts.iter().find_map(|part| {
            let Part::Prose(line) = part else { return None };
            let quoted = line.split('`').skip(1).step_by(2).find(|span| lines::is_error(span))?;
            Some(json!({ "reported": shorten(quoted) }))
        }),
    }
}

fn telling_lines(output: &str) -> Option<String> {
    // A line cut short by the reporter would never match, and an interrupt is how a hang was ended.
    let is_telling = |line: &&str| lines::is_error(line) && !regex!(r"(?:\.\.\.|…)\s*$|Interrupt").is_match(line);
    let mut errors = output.lines().filter(is_telling).map(shorten);
    if output.contains("Traceback (most") {
        return errors.next_back().map(str::to_owned);
    }
    let first = errors.next()?;
    let reason = errors
        .next()
        .filter(|line| regex!(r"^(?:Reason:|internal error)").is_match(line) && !first.starts_with("Reason:"));
    Some([first].into_iter().chain(reason).collect::<Vec<_>>().join("\n"))
}

fn shorten(line: &str) -> &str {
    let line = line.trim();
    &line[..line.floor_char_boundary(LONGEST_LINE)]
}

fn metric(code: &str) -> Option<Value> {
    let timers = [
        ("@btime ", r"([\d.]+) (?P<unit>[nμm]?s) \("),
        ("@time ", r"([\d.]+) (?P<unit>s)econds"),
        ("ms per loop", r"([\d.]+) (?P<unit>ms) per loop"),
        ("print(timeit.", r"(?m)^(\d[\d.e-]*)$"),
    ];
    let (timer, metric) = timers.into_iter().find(|(timer, _)| code.contains(timer))?;
    // Earlier timings are usually warm-up.
    let repeated = code.matches(timer).count() > 1;
    Some(if repeated { json!({ "metric": metric, "pick": "last" }) } else { json!({ "metric": metric }) })
}

/// The first duration in a text.
pub fn seconds(text: &str) -> Option<f64> {
    let found = regex!(r"(\d+(?:\.\d+)?) ?([nμµum]?)s(?:ec|econds)?(?:[\s,.|)]|$)").captures(text)?;
    let scale = match &found[2] {
        "" => 1.0,
        "m" => 1e-3,
        "n" => 1e-9,
        _ => 1e-6,
    };
    Some(found[1].parse::<f64>().ok()? * scale)
}

/// Whether what a run printed shows that it failed.
pub fn shows_failure(output: &str) -> bool {
    output.lines().any(lines::is_error)
        || regex!(r"\^C|Traceback|Stacktrace|\bFAIL|Killed|core dumped|(?i:mismatch|timed out)").is_match(output)
}
