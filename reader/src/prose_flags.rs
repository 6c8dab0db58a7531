//! The flags and variables that a report's sentences say were passed.

use crate::invocation::Invocation;
use crate::lines::{CHORES, RUNNERS};
use crate::shell_command::{always_takes_value, is_placeholder, setting};
use crate::versions::cues;

const MOST_FLAGS: usize = 64;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// The repro's language, which says whose flags they must be.
    pub language: Option<&'a str>,
    /// Also takes those that are only mentioned.
    pub takes_all: bool,
}

impl Reader<'_> {
    /// A line that `corrects` overrules what was said before.
    pub fn add_line(self, found: &mut Invocation, line: &str, corrects: bool) {
        for clause in regex!(r"[,;.!?](?: |$)|[()]| but | while | whereas | and (?:it |is )").split(line) {
            let is_about_installing = regex!(r"(?:^|`)(?:", CHORES, r") |pip install|-m pip").is_match(clause);
            if regex!(r"(?:^|[\s`\x22'])-+[A-Za-z]|[A-Z]=").is_match(clause) && !is_about_installing {
                self.add_clause(found, &clause.replace(['`', '"'], " "), corrects);
            }
        }
    }

    fn add_clause(self, found: &mut Invocation, clause: &str, corrects: bool) {
        let is_irrelevant = regex!(
            r"(?i)no (?:difference|effect)|(?:not|n't) (?:matter|help|needed|necessary|required)|",
            r"irrelevant|regardless|with or without|work(?:ed|s)?.?around|goes away|disappears|\bavoids?\b"
        )
        .is_match(clause);
        let (wanted, unwanted) = regex!(
            r"(?i)\b(?:without|not|instead of|rather than|dropping|removing)\s+(?:with\s+)?(?:-|[A-Z]+_)|\bunless\b"
        )
        .find(clause)
        .map_or((clause, ""), |cut| clause.split_at(cut.start()));
        let works = cues::says_it_works(clause);
        if corrects && (is_irrelevant || !unwanted.is_empty() && !works) {
            for word in split(if is_irrelevant { clause } else { unwanted }) {
                found.flags.retain(|flag| flag[0] != word);
                found.env.remove(key(word));
            }
        }
        if is_irrelevant {
            return;
        }
        let cures = cues::says_it_works(wanted) && !regex!(r"\d\.\d").is_match(wanted);
        if !cures && (self.takes_all || says_it_was_passed(wanted)) {
            self.add_words(found, wanted, corrects);
        }
        // "Works without X" names X as the trigger.
        if works && regex!(r"^(?i:without|unless|dropping|removing)").is_match(unwanted) {
            self.add_words(found, unwanted, false);
        }
    }

    fn add_words(self, found: &mut Invocation, text: &str, replaces: bool) {
        let mut words = split(text).peekable();
        let follows_program = regex!(r"(?:^|[\s/])(?:", RUNNERS, r")[\d.-]* +-").is_match(text);
        while let Some(word) = words.next() {
            if let Some((name, value)) = setting(word).filter(|(name, _)| replaces || !found.env.contains_key(name)) {
                found.env.insert(name, value);
            }
            if !self.is_flag(word, follows_program) {
                continue;
            }
            let is_repeatable = always_takes_value(word) || regex!(r"^-[XWD]$").is_match(word);
            let value = words.next_if(|value| is_repeatable || is_value_of(word, value));
            let flag: Vec<String> = [word].into_iter().chain(value).map(str::to_owned).collect();
            let is_same =
                |known: &Vec<String>| if is_repeatable { *known == flag } else { key(&known[0]) == key(word) };
            match found.flags.iter().position(is_same) {
                Some(known) if replaces => found.flags[known] = flag,
                None if found.flags.len() < MOST_FLAGS => found.flags.push(flag),
                _ => {}
            }
        }
    }

    /// A sentence may hold another program's flags, and words such as "-dev" that are none at all.
    fn is_flag(self, word: &str, follows_program: bool) -> bool {
        let is_known = match self.language {
            Some("julia") => regex!(
                r"^(?:-[Ogtp]\d*|-C|--(?:check-bounds|inline|optimize|min-optlevel|threads|gcthreads|procs|math-mode|",
                r"compile|compiled-modules|pkgimages|code-coverage|track-allocation|depwarn|debug-info|cpu-target|",
                r"heap-size-hint|polly|warn-overwrite|handle-signals)(?:=\S+)?)$"
            )
            .is_match(word),
            Some("python") => regex!(r"^-(?:OO?|[XW]\S*)$").is_match(word),
            _ => {
                let is_plumbing =
                    regex!(r"^(?:-[oc]|--version|-D(?:CMAKE|LLVM|CLANG|ENABLE|WITH|BUILD)_.*)$").is_match(word);
                // Sentences name these to say how the bug was tracked down.
                let is_for_diagnosis =
                    regex!(r"^--?(?:opt-bisect-limit|print-(?:after|before|changed))").is_match(word);
                let has_shape =
                    regex!(r"^--|=|^-(?:[OgxSDG]\w?$|[fmWDX]|arch$|std$|target$|device$|\w*options$)|\w[-_]\w");
                !is_plumbing && !is_for_diagnosis && (follows_program || has_shape.is_match(word))
            }
        };
        is_known && regex!(r"^--?[A-Za-z][\w+.-]*(?:=\S+)?$").is_match(word) && !is_placeholder(word)
    }
}

fn says_it_was_passed(clause: &str) -> bool {
    let is_supposed = regex!(
        r"(?i)\b(?:maybe|perhaps|could|should|might|would|(?:not|n't|never) (?:yet )?(?:tried|try|tested|use[ds]?|pass\w*|set)|",
        r"(?:was|been|got) (?:added|removed|renamed|deprecated)|(?:configured|cmake)\b)"
    );
    let says_so = regex!(
        r"(?i)\b(?:with|us(?:e[sd]?|ing)|pass\w*|r[ua]n\w*|start\w*|launch\w*|compil\w*|flags?|options?|needs?|requires?|",
        r"takes|set\w*|under|add\w*|via|given?|enabl\w*|only|when|if|plus|at|for|export|env\w*|",
        RUNNERS,
        r")\b.*(?:\s-|=)"
    );
    // In "`-O2` crashes it" and in a form's field, the flag comes first.
    let leads = regex!(r"^[\s*#>•]*(?:[-*] +)?(?:--?[A-Za-z]|[A-Z_]+=)").is_match(clause);
    !is_supposed.is_match(clause) && (leads || says_so.is_match(clause))
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(|word| word.trim_end_matches([':', '.']))
}

fn is_value_of(flag: &str, word: &str) -> bool {
    regex!(
        r"^(?:-[tpOgxC]|--?(?:threads|procs|arch|gpu-architecture|std|target|mcpu|march|mtriple|check-bounds|inline|",
        r"device))$"
    )
    .is_match(flag)
        && regex!(r"^(?:\d[\d,]*|auto|yes|no|cl|cuda|hip|[a-z]+[\d_+-][\w+-]*)$").is_match(word)
}

/// The part of a flag that its other values share.
fn key(flag: &str) -> &str {
    let is_level = regex!(r"^-(?:[Ogt]\d|O[sz]$)").is_match(flag);
    if is_level { &flag[..2] } else { flag.split('=').next().unwrap_or(flag) }
}
