//! The job's `[check]`, from what the report quotes: an error, a number, or what a `grep` looks for.

use serde_json::{Value, json};

use crate::choice::{Choice, distinct};
use crate::document::Part;
use crate::invocation::{self, Run};
use crate::repro::Repro;
use crate::script_output::TIMER_LABEL;
use crate::symptom;

/// How people speak of what LLVM counts in its AMDGPU output, and the line that it prints.
const COUNTS: [(&str, &str); 6] = [
    ("spill", r"\.vgpr_spill_count: +(\d+)"),
    ("vgpr", r"NumVgprs: (\d+)"),
    ("sgpr", r"NumSgprs: (\d+)"),
    ("agpr", r"NumAgprs: (\d+)"),
    ("scratch", r"ScratchSize: (\d+)"),
    ("occupancy", r"Occupancy: (\d+)"),
];

/// The first is what the text says. Null is no check, so that the symptom is learned from the ends.
pub fn choices(parts: &[Part], repro: Option<&Repro>, has_good: bool) -> Vec<Choice<Value>> {
    let reported = symptom::quoted_error(parts).map(|reported| json!({ "reported": reported }));
    let Some(repro) = repro else { return vec![Choice::as_written(json!(reported))] };
    let runs = invocation::runs(parts, Some(repro));
    let mut checks = Vec::new();
    if let Some(reported) = reported {
        let is_assertion = regex!(r"Assertion .*[`(]|UNREACHABLE").is_match(&reported.to_string());
        checks.push(Choice::as_written(reported));
        if is_assertion && !repro.language.is_script() {
            checks.push(Choice::new(
                Value::Null,
                "counted any failure as the bug, since releases are built without assertions",
            ));
        }
    } else if let Some(warning) = symptom::quoted_warning(parts) {
        checks.push(Choice::as_written(json!({ "fails_with": regex::escape(warning) })));
    } else if !repro.is_lit_test() {
        checks.extend(runs.iter().map(of_grep).find(|checks| !checks.is_empty()).unwrap_or_default());
        checks.extend(counted(parts, repro).or_else(|| timed(parts, repro)).map(Choice::as_written));
        checks.extend(expected_number(parts).filter(|_| !has_good).map(Choice::as_written));
        if has_good && !checks.is_empty() {
            checks.push(Choice::new(Value::Null, "compared the whole output of the good and the bad version"));
        }
    }
    if checks.is_empty() { vec![Choice::as_written(Value::Null)] } else { distinct(checks) }
}

/// A kernel file may hold several kernels, each with its own count.
fn largest(metric: &str) -> Value {
    json!({ "metric": metric, "pick": "max" })
}

fn of_grep(run: &Run) -> Vec<Choice<Value>> {
    let grep = run
        .command
        .piped_to
        .iter()
        .find(|words| words.first().is_some_and(|name| regex!(r"^(?:[ef]?grep|rg)$").is_match(name)));
    let Some([program, words @ ..]) = grep.map(Vec::as_slice) else { return Vec::new() };
    let has_option = |letter| words.iter().any(|word| regex!(r"^-[a-zA-Z]+$").is_match(word) && word.contains(letter));
    let is_context = |at: usize| at > 0 && regex!(r"^-[ABCm]$").is_match(&words[at - 1]);
    let mut patterns = words.iter().enumerate().filter(|(at, word)| !word.starts_with('-') && !is_context(*at));
    let Some((_, pattern)) = patterns.next().filter(|_| !has_option('v')) else { return Vec::new() };
    let is_extended = has_option('E') || has_option('P') || matches!(program.as_str(), "egrep" | "rg");
    let pattern = match is_extended {
        true => pattern.clone(),
        false if has_option('F') => regex::escape(pattern),
        // In grep's basic syntax a backslash gives these their meaning.
        false => regex!(r"\\?[|(){}+?]")
            .replace_all(pattern, |sign: &regex::Captures| {
                sign[0].strip_prefix('\\').map_or(format!("\\{}", &sign[0]), str::to_owned)
            })
            .into_owned(),
    };
    let pattern = if has_option('i') { format!("(?i){pattern}") } else { pattern };
    let Some(regex) = regex::Regex::new(&pattern).ok().filter(|regex| !regex.is_match("")) else { return Vec::new() };
    let shown: Vec<&str> = run.output.into_iter().flat_map(str::lines).filter(|line| regex.is_match(line)).collect();
    if let Some(metric) = shown.iter().find_map(|line| count_in(line)) {
        return vec![Choice::as_written(largest(&metric))];
    }
    if shown.is_empty() && regex!(r"(?i)^\W*(?:num|total|scratch|occupancy)\w*\W*$|_count\W*$").is_match(&pattern) {
        return vec![Choice::as_written(largest(&format!(r"{pattern}\D{{0,4}}(\d+)")))];
    }
    let (present, absent) = (json!({ "fails_with": pattern }), json!({ "passes_with": pattern }));
    let (first, second) = if shown.is_empty() { (absent, present) } else { (present, absent) };
    vec![Choice::as_written(first), Choice::new(second, "reversed whether a match of `grep` means good or bad")]
}

/// The regex for a line that is a label and a whole number, as `; NumVgprs: 34`.
fn count_in(line: &str) -> Option<String> {
    let label = regex!(r"^[\s;#/]*([A-Za-z.][\w. ]*?[:=]?) +\d+\s*$").captures(line)?;
    Some(format!(r"{} +(\d+)", regex::escape(&label[1])))
}

/// A count in generated code that the report quotes, or speaks of with a number.
fn counted(parts: &[Part], repro: &Repro) -> Option<Value> {
    if repro.language.is_script() {
        return None;
    }
    let speaks_of_count = regex!(
        r"(?i)\b\d+ (?:\w+ )?(?:[vsa]gprs?|spills|scratch)|(?:[vsa]gpr|spill|scratch|occupancy)\D{0,40}\d+ (?:to|->|→|vs\.?) \d+\b"
    );
    let quoted = regex!(r"(?m)^\s*; (?:NumVgprs|ScratchSize|Occupancy): \d+");
    let texts = parts.iter().filter_map(|part| part.prose().and_then(|line| speaks_of_count.find(line)));
    let text = texts.chain(parts.iter().filter_map(|part| quoted.find(part.output()?))).next()?.as_str().to_lowercase();
    COUNTS.iter().find(|(word, _)| text.contains(word)).map(|(_, metric)| largest(metric))
}

/// The time that the repro prints, if the report is of a slowdown.
pub fn timed(parts: &[Part], repro: &Repro) -> Option<Value> {
    const TIMERS: [(&str, &str); 5] = [
        ("@btime ", r"([\d.]+) (?P<unit>[nμm]?s) \("),
        ("@time ", r"([\d.]+) (?P<unit>s)econds"),
        ("@benchmark ", r"(?:\(median\)|median time): +([\d.]+) (?P<unit>[nμm]?s)"),
        ("ms per loop", r"([\d.]+) (?P<unit>ms) per loop"),
        ("print(timeit.", r"(?m)^(\d[\d.e-]*)$"),
    ];
    let code = repro.text();
    if code.contains(TIMER_LABEL) {
        return Some(json!({ "metric": format!(r"{TIMER_LABEL} (\d\S*)") }));
    }
    if !symptom::is_slowdown(parts) {
        return None;
    }
    if let Some((timer, metric)) = TIMERS.into_iter().find(|(timer, _)| code.contains(timer)) {
        // Earlier timings are usually warm-up.
        let repeated = code.matches(timer).count() > 1;
        return Some(if repeated { json!({ "metric": metric, "pick": "last" }) } else { json!({ "metric": metric }) });
    }
    // The repro's own words before the number tell its line from any other.
    let printed =
        regex!(r#"print\w*\(f?["']([A-Za-z][\w ]{2,40}?[:=]?) ?(?:\{|%[.\d]*f|\$|["'],)(.*)"#).captures_iter(code);
    let is_timing =
        |found: &regex::Captures| regex!(r"(?i)time|took|elapsed|duration|\b[mu]?s\b|sec|\bt\d\b").is_match(&found[0]);
    let label = printed.filter(is_timing).last().map(|found| regex::escape(&found[1]));
    let prints_bare_time =
        || regex!(r"print\w*\((?:time\.)?(?:time|perf_counter)\(\) *-").is_match(code).then(|| "^".to_owned());
    let label = label.or_else(prints_bare_time)?;
    Some(json!({ "metric": format!(r"{label} *(\d[\d.]*(?:e-?\d+)?)"), "pick": "last" }))
}

/// With no good version to compare with, the right value must come from the report.
fn expected_number(parts: &[Part]) -> Option<Value> {
    let expected = regex!(
        r"(?i)\b(?:should (?:be|print|give|return)|expect(?:ed)?:?|instead of) `?(-?\d+(?:\.\d+)?)`?(?:[,;)]|\.?$|\. | here| but)"
    );
    let number = parts.iter().filter_map(Part::prose).find_map(|line| expected.captures(line))?;
    Some(json!({ "passes_with": format!(r"(?:^|[^\w.-]){}(?:\.0+|f0)?(?:$|[^\w.])", regex::escape(&number[1])) }))
}
