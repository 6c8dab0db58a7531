//! Which of the job's flags and variables the symptom needs.

use super::minimal::minimal;
use super::{Edge, Inquiry, Step, attempt};
use crate::conclusion::Lack;
use crate::export::shell_line;
use crate::level::Level;
use crate::point::Point;
use crate::report::{Flags, Verdict};

/// Something that is kept or left out whole.
enum Setting<'a> {
    Flag(&'a [String]),
    Variable(&'a String, &'a String),
}

impl Setting<'_> {
    fn words(&self) -> Vec<String> {
        match self {
            Setting::Flag(words) => words.to_vec(),
            Setting::Variable(name, value) => vec![format!("{name}={value}")],
        }
    }
}

/// A word after an option is taken for its value, as in `-arch sm_80`, and so is an option that is passed on.
fn options(flags: &[String]) -> Vec<&[String]> {
    let takes = |option: &str, word: &str| {
        let passes_on = option == "-mllvm" || option.starts_with("-X");
        option.starts_with('-') && !option.contains('=') && (passes_on || !word.starts_with('-'))
    };
    let (mut options, mut rest) = (Vec::new(), flags);
    while !rest.is_empty() {
        let (option, later) = rest.split_at(if rest.len() > 1 && takes(&rest[0], &rest[1]) { 2 } else { 1 });
        options.push(option);
        rest = later;
    }
    options
}

fn with_only(stack: &Point, settings: &[Setting], kept: &[usize]) -> Point {
    let mut stack = Point { flags: Vec::new(), env: Default::default(), ..stack.clone() };
    for setting in kept.iter().map(|&at| &settings[at]) {
        match setting {
            Setting::Flag(words) => stack.flags.extend_from_slice(words),
            Setting::Variable(name, value) => _ = stack.env.insert((*name).clone(), (*value).clone()),
        }
    }
    stack
}

impl Inquiry<'_> {
    pub(super) fn find_needed_flags(&mut self, edge: &Edge) -> Step<()> {
        let variables = self.job.env.iter().map(|(name, value)| Setting::Variable(name, value));
        let settings: Vec<Setting> = options(&self.job.flags).into_iter().map(Setting::Flag).chain(variables).collect();
        if settings.is_empty() || edge.finding.doubt == Some(crate::search::Doubt::Unfinished) {
            return Ok(());
        }
        let words = |kept: &[usize], wanted: bool| -> Vec<String> {
            let chosen = settings.iter().enumerate().filter(|(at, _)| kept.contains(at) == wanted);
            chosen.flat_map(|(_, setting)| setting.words()).collect()
        };
        let found = minimal(vec![(0..settings.len()).collect()], |kept| {
            let how = format!("without {}", shell_line(words(kept, false).iter().map(String::as_str)));
            let stacks = edge.good_and_bad().map(|stack| with_only(&stack, &settings, kept));
            Ok(Some(self.still_shows(edge, stacks, &how)? == Verdict::Bad))
        });
        match attempt(found)? {
            Ok(found) => {
                self.report.flags = Flags { needed: words(&found.kept, true), irrelevant: words(&found.kept, false) }
            }
            Err(_) if self.halt.is_some() => {}
            Err(end) => self.note(format!("It is not known which flags matter: {}.", end.reason)),
        }
        Ok(())
    }

    /// The verdict on the edge's bad side, run in some other way. A measurement means nothing
    /// by itself then, so it is bad if it still differs from the good side's.
    pub(super) fn still_shows(&mut self, edge: &Edge, [good, bad]: [Point; 2], how: &str) -> Step<Verdict> {
        let [good_title, bad_title] = edge.titles().map(|title| crate::clipped(&format!("{title} {how}"), 200));
        if self.record.rules.metric.is_none() {
            return Ok(self.judge(edge.good_and_bad().each_ref(), bad_title, bad, false)?.verdict);
        }
        let level = Level::listed(vec![(good_title, good), (bad_title, bad)]);
        self.visit(&level).is_evidence = false;
        match attempt(self.ask(&level, |course, _| course.compare()))? {
            Ok(()) => Ok(Verdict::Bad),
            Err(end) if end.lack == Some(Lack::Change) => Ok(Verdict::Good),
            Err(end) if self.halt.is_some() || end.error == Some(crate::report::ErrorKind::Infrastructure) => {
                Err(super::Halt::End(end))
            }
            Err(_) => Ok(Verdict::Other),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_option_keeps_its_value() {
        let flags: Vec<String> = "-O3 -arch sm_80 --std=c++17 fast -mllvm -x -g".split(' ').map(Into::into).collect();
        let options: Vec<String> = super::options(&flags).iter().map(|words| words.join(" ")).collect();
        assert_eq!(options, ["-O3", "-arch sm_80", "--std=c++17", "fast", "-mllvm -x", "-g"]);
    }
}
