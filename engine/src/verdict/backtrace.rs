//! Where a run was when it failed: in which function, which pass or test, and which line of the repro.

use lazy_regex::{regex, regex_is_match};

/// The first frame, in the style of gdb, LLVM or Julia, that is not part of handling the crash.
pub fn top_frame(stderr: &str) -> Option<String> {
    let frame = regex!(
        r"(?m)^\s*#\d+\s+(?:0x\w+\s+)?(?:in\s+)?([A-Za-z_][\w:]*)|^\d+\s+\S+\s+0x\w+ ([A-Za-z_][\w:]*)|^([A-Za-z_][\w!]*) at \S+(?::\d+| \(unknown line\))$"
    );
    let crash_handling = regex!(
        r"(?i)stacktrace|backtrace|signal|handler|restore_rt|raise|abort|kill|assert|fatal|unreachable|terminate|^in$"
    );
    let names = frame.captures_iter(stderr).filter_map(|found| found.iter().skip(1).flatten().next());
    let name = names.map(|name| name.as_str()).find(|name| !crash_handling.is_match(name))?;
    // Generated names are numbered anew in each build. The digits of a mangled one are lengths.
    Some(if name.starts_with("_Z") { name.to_owned() } else { name.replace(|c: char| c.is_ascii_digit(), "") })
}

/// The innermost pass in LLVM's stack dump.
pub fn running_pass(stderr: &str) -> Option<String> {
    let found = regex!(r#"Running pass ['"]([^'"<\n]+)"#).captures_iter(stderr).last()?;
    Some(found[1].trim().to_owned())
}

pub fn unit_of_running_pass(stderr: &str) -> Option<String> {
    let line = stderr.lines().rfind(|line| line.contains("Running pass "))?;
    Some(regex!(r#" on (?:function|module|loop) ['"][@%]?([^'"]+)"#).captures(line)?[1].to_owned())
}

/// The place in one of the job's own files that a line names. Unlike the toolchain's, it never moves.
pub fn place_in_repro(line: &str, own_files: &[String]) -> Option<String> {
    let places = regex!(r#"([\w.+-]+\.\w+)(?::|", line |\(| line )(\d+)"#).captures_iter(line);
    let mut own = places.filter(|place| own_files.iter().any(|name| *name == place[1]) || is_called_repro(&place[1]));
    own.next().map(|place| format!("{}:{}", &place[1], &place[2]))
}

/// Where the repro was when an exception ended it: Python's innermost frame, or Julia's top-level statement.
pub fn place_of_exception(stream: &str, own_files: &[String]) -> Option<String> {
    let last_traceback = stream.rsplit("Traceback (most recent call last):").next()?;
    let names_place = |line: &&str| regex_is_match!(r#"^ +File "|^in expression starting at "#, line);
    last_traceback.lines().rev().filter(names_place).find_map(|line| place_in_repro(line, own_files))
}

/// The first test that pytest or GoogleTest lists as failed, with its parameters.
pub fn failed_test(stdout: &str) -> Option<String> {
    let found = regex!(r"(?m)^FAILED \S+?::([\w:]+(?:\[.*?\])?)|^\[  FAILED  \] ([\w/]+\.[\w/]+)").captures(stdout)?;
    Some(found.get(1).or(found.get(2))?.as_str().to_owned())
}

fn is_called_repro(name: &str) -> bool {
    regex_is_match!(r"^repro\.\w+$", name)
}
