//! The words that say whether something works.

use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Good,
    Bad,
}

impl Verdict {
    pub fn opposite(self) -> Self {
        match self {
            Verdict::Good => Verdict::Bad,
            Verdict::Bad => Verdict::Good,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Cue {
    pub at: Range<usize>,
    pub verdict: Verdict,
    /// A hint such as "since", which any plain word overrules.
    pub weak: bool,
}

pub fn find(text: &str) -> Vec<Cue> {
    let words = regex!(
        r"(?i)(?P<good>✅|✔|✓|🟢|👍|:(?:white|heavy)_check_mark:|(?-u:\b)(?:work(?:s|ed|ing)?|",
        r"fine|ok(?:ay)?|good|pass(?:es|ed|ing)?|green|",
        r"correct(?:ly)?|right (?:answer|result|value)s?|succe(?:eds?|eded|ss\w*)|survive[sd]|",
        r"compil(?:es|ed)|fast(?:er)?|unaffected|clean(?:ly)?|",
        r"fix(?:es|ed)|resolve[sd]|goes away|went away|happy|handles|handle (?:\w+ ){1,2}well|accept(?:s|ed)|",
        r"as expected)(?-u:\b))|",
        r"(?P<bad>❌|✗|✘|🔴|💥|:x:|(?-u:\b)(?:fail\w*|bad|broke\w*|break(?:s|ing|age)?|crash\w*|",
        r"\w*errors?|errored|\w*exception|throw\w*|threw|raise[sd]?|",
        r"hang(?:s|ing)?|hung|deadlock\w*|freezes|stalls|segfault\w*|segmentation|abort\w*|",
        r"panic\w*|wrong\w*|incorrect\w*|slow\w*|regress\w*|miscompil\w*|",
        r"falls? over|blows up|dies|red|garbage|nans?|affect(?:ed|s)|reject\w*|reproduc(?:es?|ed|",
        r"t?[ia]ble)|happen(?:s|ed|ing)?|occurs?|trouble|complaints?|problems?|",
        r"times out|off by|too (?:small|large)|asserts|ICEs?|corrupt\w*|mismatch\w*|(?:get|",
        r"see|seeing|hit|hitting) (?:this|it))(?-u:\b))|",
        r"(?-u:\b)(?:(?P<action>run|build|compil(?:e|ing)|returns?|terminates?|match(?:es)?|agrees?)|",
        r"(?P<weak_good>same results?|runs|ran|builds|finish\w*|completes?|previous\w*|before|old|baseline|",
        r"downgrad\w*|revert\w*|(?:roll\w*|going|went) back|used to)|",
        r"(?P<weak_bad>since|as of|after|start(?:ed|ing|s)|began|introduced|(?:upgrad|updat|",
        r"bump)\w*|now|issues?|bug))(?-u:\b)",
    );
    let negation = regex!(
        r"(?i)(?:(?-u:\b)(?:not|no longer|no|never|without|stop(?:s|ped)|neither|cannot|",
        r"unable|fail\w* to|refuses to)|n't)(?: [a-z]+){0,2} $"
    );
    let mut cues = Vec::new();
    let mut end = 0;
    for found in words.captures_iter(text) {
        let at = found.get_match().range();
        let has = |group| found.name(group).is_some();
        let verdict = if has("good") || has("weak_good") || has("action") { Verdict::Good } else { Verdict::Bad };
        let before = &text[text.ceil_char_boundary(end.max(at.start.saturating_sub(40)))..at.start];
        let is_time_word = regex!(r"(?i)^(?:since|as of|after|before|now|up|bump)").is_match(&found[0]);
        let negated = !is_time_word && negation.is_match(before);
        // "Run this" says nothing, and "does not run" says it all. Words inside flags say nothing either.
        let is_idle = has("action") && !negated;
        // To pass something in is no verdict.
        let is_idle = is_idle
            || found[0].starts_with("pass")
                && regex!(r"^ (?:in|it|an?|the|-)\b(?: [^\dvV]|$| \d+ )").is_match(&text[at.end..]);
        // Templates ask for a "minimal working example" of the bug.
        let is_idle = is_idle || regex!(r"(?i)^working (?:example|code|repro|sample)").is_match(&text[at.start..]);
        let lead = &text[text.ceil_char_boundary(at.start.saturating_sub(40))..at.start];
        // "Here is what happens" only announces an output.
        let is_idle = is_idle || found[0].starts_with("happen") && lead.ends_with("what ");
        if is_idle || regex!(r"(?:^|[\s`])--?(?:\w[\w=-]*)?$").is_match(lead) {
            continue;
        }
        let follows_failure = before == " to ";
        let weak = (has("weak_good") || has("weak_bad")) && !negated;
        end = at.end;
        if !follows_failure || cues.last().is_none_or(|last: &Cue| last.weak) {
            cues.push(Cue { at, verdict: if negated { verdict.opposite() } else { verdict }, weak });
        }
    }
    cues
}

/// The verdict of a short text, if its plain words agree, or else its hints.
pub fn verdict(text: &str) -> Option<Verdict> {
    let cues = find(text);
    let weak = cues.iter().all(|cue| cue.weak);
    let mut verdicts = cues.iter().filter(|cue| cue.weak == weak).map(|cue| cue.verdict);
    let first = verdicts.next()?;
    verdicts.all(|verdict| verdict == first).then_some(first)
}

/// Whether the text plainly says that something works, and nothing else.
pub fn says_it_works(text: &str) -> bool {
    verdict(text) == Some(Verdict::Good) && find(text).iter().any(|cue| !cue.weak)
}

pub fn is_correction(line: &str) -> bool {
    regex!(
        r"(?i)(?:^\W*|[.(] ?)(?:edit(?:ed)?|update|upd|correction)\b[^:.]{0,20}:|^\W*(?:edit|",
        r"sorry|oops|actually|correction)\b|\bI meant?\b|\btypo\b"
    )
    .is_match(line)
}
