//! What a printed line is for: a result, or something that comes and goes without being a bug.

use std::borrow::Cow;

use lazy_regex::{regex, regex_is_match};

use super::numbers::with_plain_numbers;

/// Stands where something that is never a result was printed.
const MASK: &str = "…";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Result,
    /// It says that something is wrong.
    Complaint,
    /// Numbers about the run rather than from it, such as a count of registers.
    Statistic,
    /// Words with no number in them.
    Prose,
    Timing,
    /// A timing that also counts allocations.
    Allocations,
    Warning,
    Banner,
    /// It stands for the middle of an output that was too long to keep, or is near enough to move into it.
    NearCut,
}

impl Role {
    /// Such a line is no bug, whether it comes, goes or changes.
    pub fn is_noise(self) -> bool {
        matches!(self, Role::Timing | Role::Allocations | Role::Warning | Role::Banner)
    }
}

pub struct Classified<'a> {
    pub text: &'a str,
    /// Without its durations, dates, versions, addresses and temporary files.
    pub masked: String,
    pub role: Role,
}

/// The lines of one stream that are not blank. It must have no colours.
pub fn classify(stream: &str, is_stdout: bool) -> impl Iterator<Item = Classified<'_>> {
    let mut in_warning = false;
    stream.lines().filter(|text| !text.trim().is_empty()).map(move |text| {
        let steady = without_names_of_the_run(text);
        // NumPy prints a scalar inside its type since 2.0.
        let steady = regex!(r"\bnp\.(?:float|u?int|complex)\d+\(").replace_all(&steady, "(");
        let steady = with_plain_numbers(&steady);
        let masked = without_durations(&steady).into_owned();
        in_warning = is_warning(text) || in_warning && continues_warning(text, is_stdout);
        let role = if in_warning { Role::Warning } else { role_of(text, &masked, masked != steady, is_stdout) };
        Classified { text, masked, role }
    })
}

pub fn is_value(token: &str) -> bool {
    const VERDICTS: [&str; 6] = ["true", "false", "ok", "passed", "success", "correct"];
    token.contains(|c: char| c.is_ascii_digit())
        || token.parse::<f64>().is_ok()
        || token == "PASS"
        || VERDICTS.iter().any(|verdict| verdict.eq_ignore_ascii_case(token))
        || token.len() >= 7 && token.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Words, numbers and operators. Brackets, quotes and separators only lay a line out.
pub fn tokens(line: &str) -> impl Iterator<Item = regex::Match<'_>> {
    regex!(r#"[\w.+-]*[\w+-]|[^\s:=,;.()\[\]"'`]"#).find_iter(line)
}

fn role_of(text: &str, masked: &str, has_duration: bool, is_stdout: bool) -> Role {
    let has_value = tokens(masked).any(|token| is_value(token.as_str()));
    let names_result = || {
        regex_is_match!(r"(?i)\b(?:results?|\w*sum|out(?:put)?|values?|got|expected|answer|loss|norm)\b|\]\s*=", masked)
    };
    if is_complaint(masked) {
        Role::Complaint
    } else if has_value && names_result() {
        Role::Result
    } else if has_duration && masked.contains("alloc") {
        Role::Allocations
    } else if has_duration && (!has_value || !is_stdout) || counts_repetitions(text) {
        Role::Timing
    } else if is_banner(text, has_value) {
        Role::Banner
    } else if !has_value {
        if is_stdout { Role::Prose } else { Role::Banner }
    } else if has_duration || !is_stdout || is_statistic(masked) {
        Role::Statistic
    } else {
        Role::Result
    }
}

fn is_warning(line: &str) -> bool {
    let is_marked = regex_is_match!(
        r"(?xi) ^\W*(?:\w*warning|warn|note|notice|remark|hint|info|debug)\b
        | \b(?:\w*warning|warn|note|remark|info|debug) (?:\ ?\#?[A-Z]?[\d-]+D?|\[[\w-]+\])? \ *[:\]]
        | (?-i: \b(?:WARN|WARNING|INFO|DEBUG)\b | ^[IW]\d{4}\ )
        | deprecat | \bwarnings?\ generated | \b(?:ignoring|ignored|falling\ back|retrying)\b",
        line
    );
    is_marked && !regex_is_match!(r"(?i)^(?:\S+:? +){0,2}(?:fatal )?\w*error(?: #\d+)?:", line)
}

/// A warning may quote source, underline it, or go on inside a box.
fn continues_warning(line: &str, is_stdout: bool) -> bool {
    regex_is_match!(r"^[│└]|^\s*\d*\s*\||^[\s^~]+$", line) || !is_stdout && line.starts_with([' ', '\t'])
}

fn is_complaint(line: &str) -> bool {
    let all_is_well =
        regex!(r"(?i)\b(?:0|no) (?:errors?|failures?|failed|mismatches)\b|\b(?:max|abs|rel)\w*[ _.]+error");
    regex_is_match!(
        r"(?i)error|\bfail|mismatch|wrong|incorrect|invalid|illegal|exception|\bexpected\b|!=|\bdiffers?\b|\bbad\b|\bbug\b",
        &all_is_well.replace_all(line, "")
    )
}

fn is_banner(line: &str, has_value: bool) -> bool {
    let names_the_build = regex_is_match!(
        r"(?i)\b(?:version|revision|commit|build|built|copyright|licen[cs]e|welcome|nightly)\b|\bv?\d+\.\d+\.\d|\bv\d+\.\d",
        line
    );
    let tells_of_setting_up = || {
        regex_is_match!(
            r"(?i)\b(?:using|loaded|loading|initiali[sz]\w+|starting|compiling|precompiling|back ?end|experimental|enabled|disabled)\b",
            line
        )
    };
    let is_framed = || regex_is_match!(r"^\s*(?:={3}|\*{3}|-{3}|#{2})", line);
    names_the_build || !has_value && (tells_of_setting_up() || is_framed())
}

/// BenchmarkTools and `timeit` repeat their work as often as time allows.
fn counts_repetitions(line: &str) -> bool {
    regex_is_match!(r"\d samples? with \d+ evaluation|\d loops?(?: each|, best of)|┊ GC \(", line)
}

fn is_statistic(line: &str) -> bool {
    regex_is_match!(
        r"(?xi) \b(?:registers?|regs|[sv]gprs?|spills?|smem|memory|bytes|[KMG]i?B|size|instructions|occupancy|cached?|threads|workers
        |config|autotun\w+|num_warps|num_stages|evaluations|iterations
        |seed|pid|passes|kernels|using|device|driver|platform|back\ ?end)\b",
        line
    )
}

fn without_names_of_the_run(line: &str) -> Cow<'_, str> {
    regex!(
        r"(?x) \b\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)? | \b\d?\d:\d\d:\d\d(?:\.\d+)?
        | \b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\ )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\ +\d\d?,?(?:\ \d{4})?\b
        | \bv?\d+\.\d+\.\d[\w.+-]* | (?i:\b(?:version|revision)):?\ +v?\d[\w.+-]*
        | \b0x0*[57][0-9a-f]{11}\b | /tmp/\S+"
    )
    .replace_all(line, MASK)
}

/// A time or a speed, by its unit or by the word before it.
pub fn durations() -> &'static regex::Regex {
    regex!(
        r"(?x) (?<number>\b\d[\d.]*(?:e[-+]?\d+)?) \ ?
            (?: (?:[nuµμm]?s|[nuµμm]?secs?|(?:milli|micro|nano)?seconds?|minutes?|cycles|\w+/s(?:ec)?|(?i:[GTM]FLOPS?(?:/s)?))\b
              | m\d[\d.]*s\b | %\ (?:gc|\w*compilation)\ time )
        | (?i:\b(?:\w+_)?(?:(?:run)?time|timing|elapsed|took|duration|latency|throughput|bandwidth|speedup)(?:_\w+)?)
            (?:\ [(\[]\w+[)\]])? [\ :=]+ (?<bare>\d[\d.]*(?:e[-+]?\d+)?) (?:\ ?[nuµμm]?s\b)?"
    )
}

fn without_durations(line: &str) -> Cow<'_, str> {
    durations().replace_all(line, MASK)
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    #[test]
    fn lines_in_their_real_forms() {
        let cases = [
            ("42", Result),
            ("block 2: 25", Result),
            ("sum = 41 in 12.5 us", Result),
            ("device result: 7", Result),
            ("max error 1.2e-7", Result),
            ("3 passed, 0 failed", Result),
            ("lane 3: got 4, expected 5", Complaint),
            ("error: flag is deprecated", Complaint),
            ("registers: 32", Statistic),
            ("the branch was taken", Prose),
            ("elapsed: 0.0312", Timing),
            ("  0.001234 seconds", Timing),
            ("real\t0m0.012s", Timing),
            ("812.5 GB/s", Timing),
            ("BenchmarkTools.Trial: 9412 samples with 1 evaluation.", Timing),
            ("5000 loops, best of 5: 41.2 usec per loop", Timing),
            ("  0.031 seconds (4.10 k allocations: 210.500 KiB, 9.1% compilation time)", Allocations),
            ("k.cu(7): warning #177-D: variable \"x\" was declared but never referenced", Warning),
            ("repro.py:3: UserWarning: failed to find a cache", Warning),
            ("ptxas info    : Used 32 registers", Warning),
            ("kernelc 1.4.2 (build 77)", Banner),
            ("Using the new pass manager", Banner),
        ];
        for (line, role) in cases {
            assert_eq!(classify(line, true).next().unwrap().role, role, "{line}");
        }
    }

    #[test]
    fn a_warning_takes_the_source_that_it_quotes_and_no_more() {
        let text = "k.c:3:5: warning: unused 'error'\n    3 | int error = 4;\n      |     ^\nsum = 4";
        let roles: Vec<Role> = classify(text, true).map(|line| line.role).collect();
        assert_eq!(roles, [Warning, Warning, Warning, Result]);
    }
}
