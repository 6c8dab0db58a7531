//! Which of the job's flags and variables the symptom needs.

use super::context::Context;
use super::culprit::Culprit;
use super::minimal::minimal;
use super::variant::Variant;
use crate::answer::{Answer, Cause, NoAnswer};
use crate::report::{Flags, Verdict};
use crate::search::Doubt;
use crate::task::Stack;
use crate::text::shell_line;

/// The flags after it are the repro's own arguments.
const SEPARATOR: &str = "--";

/// Something that is kept or left out whole.
enum Setting<'a> {
    Flag(&'a [String]),
    Argument(&'a [String]),
    Variable(&'a String, &'a String),
}

pub fn find_needed(cx: &mut Context, culprit: &Culprit) -> Answer<()> {
    let job = cx.job;
    let variables = job.env.iter().map(|(name, value)| Setting::Variable(name, value));
    let mut sides = job.flags.splitn(2, |flag| flag == SEPARATOR).map(options);
    let flags = sides.next().into_iter().flatten().map(Setting::Flag);
    let arguments = sides.next().into_iter().flatten().map(Setting::Argument);
    let settings: Vec<Setting> = flags.chain(arguments).chain(variables).collect();
    if settings.is_empty() || culprit.finding.doubt == Some(Doubt::Unfinished) {
        return Ok(());
    }
    let still_shows = |kept: &[usize]| {
        if shifts_an_argument(&settings, kept) {
            return Ok(Some(false));
        }
        let left_out = split_by_need(&settings, kept).irrelevant;
        let how = format!("without {}", shell_line(left_out.iter().map(String::as_str)));
        let variant = Variant::new(culprit, &how, |stack| with_only(stack, &settings, kept));
        // Without a flag, both sides may fail alike: a check may look for code that is no longer printed.
        let is_still_bad = variant.bad_side(cx)?.verdict == Verdict::Bad;
        Ok(Some(is_still_bad && variant.good_side(cx)?.is_some_and(|good| good.verdict == Verdict::Good)))
    };
    match minimal(vec![(0..settings.len()).collect()], still_shows) {
        Ok(found) => cx.results.report.flags = split_by_need(&settings, &found.kept),
        Err(NoAnswer::Stopped(reason)) if reason.cause == Cause::Halted => {}
        Err(NoAnswer::Stopped(reason)) => {
            cx.results.note(format!("It is not known which flags matter: {}.", reason.message))
        }
        Err(needs_work) => return Err(needs_work),
    }
    Ok(())
}

/// A word after an option is taken for its value, as in `-arch sm_80` or `-o -`, and so is an option that is passed on.
fn options(flags: &[String]) -> Vec<&[String]> {
    let takes = |option: &str, word: &str| {
        let passes_on = option == "-mllvm" || option.starts_with("-X");
        option.starts_with('-') && !option.contains('=') && (passes_on || word == "-" || !word.starts_with('-'))
    };
    let (mut options, mut rest) = (Vec::new(), flags);
    while !rest.is_empty() {
        let (option, later) = rest.split_at(if rest.len() > 1 && takes(&rest[0], &rest[1]) { 2 } else { 1 });
        options.push(option);
        rest = later;
    }
    options
}

/// An argument that is no option means what its place says, so only the last of those can be left out.
fn shifts_an_argument(settings: &[Setting], kept: &[usize]) -> bool {
    let is_positional = |&at: &usize| matches!(settings[at], Setting::Argument([word]) if !word.starts_with('-'));
    (0..settings.len()).filter(is_positional).skip_while(|at| kept.contains(at)).any(|at| kept.contains(&at))
}

/// The words of the settings that are kept, and of the others.
fn split_by_need(settings: &[Setting], kept: &[usize]) -> Flags {
    let mut flags = Flags::default();
    for (at, setting) in settings.iter().enumerate() {
        let list = if kept.contains(&at) { &mut flags.needed } else { &mut flags.irrelevant };
        match setting {
            Setting::Flag(words) | Setting::Argument(words) => list.extend_from_slice(words),
            Setting::Variable(name, value) => list.push(format!("{name}={value}")),
        }
    }
    flags
}

fn with_only(stack: &Stack, settings: &[Setting], kept: &[usize]) -> Stack {
    let mut arguments: Vec<String> = stack.flags.iter().find(|flag| *flag == SEPARATOR).cloned().into_iter().collect();
    let mut stack = Stack { flags: Vec::new(), env: Default::default(), ..stack.clone() };
    for &at in kept {
        match settings[at] {
            Setting::Flag(words) => stack.flags.extend_from_slice(words),
            Setting::Argument(words) => arguments.extend_from_slice(words),
            Setting::Variable(name, value) => {
                stack.env.insert(name.clone(), value.clone());
            }
        }
    }
    stack.flags.extend(arguments);
    stack
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_option_keeps_its_value() {
        let flags: Vec<String> =
            "-O3 -arch sm_80 --std=c++17 fast -mllvm -x -o - -g".split(' ').map(Into::into).collect();
        let options: Vec<String> = super::options(&flags).iter().map(|words| words.join(" ")).collect();
        assert_eq!(options, ["-O3", "-arch sm_80", "--std=c++17", "fast", "-mllvm -x", "-o -", "-g"]);
    }
}
