//! Decides what a sentence says about each revision in it.

use std::ops::Range;

use bisectrix_engine::releases::{looks_like_version, version_key};

use super::cues::{self, Cue, Verdict};
use super::mentions::{self, Mention};
use super::statements::Statement;
use crate::components::{Vocabulary, is_platform};
use crate::symptom;

const MOST_CLAIMS: usize = 1000;

#[derive(Debug, Clone)]
pub struct Claim {
    pub component: Option<String>,
    pub revision: String,
    pub verdict: Option<Verdict>,
    pub seconds: Option<f64>,
    pub sentence: usize,
    pub round: usize,
    /// Said of other conditions, as in "works without the flag".
    pub conditional: bool,
    /// Said to have the fix, which tells nothing of where the bug came in.
    pub has_fix: bool,
    /// The text says whose revision it is.
    pub is_named: bool,
    /// A sentence names it, and does not say that it is like another. A program's output only lists it.
    pub is_singled_out: bool,
}

pub fn find(statements: &[Statement], vocabulary: &Vocabulary) -> Vec<Claim> {
    let mut claims: Vec<Claim> = Vec::new();
    for (sentence, statement) in statements.iter().enumerate() {
        let mut mentions = mentions::find(&statement.text, vocabulary);
        // A version that the reporter has not tried is no part of the report.
        let not_tried = regex!(
            r"(?i)(?:not|n't|never) (?:yet )?(?:tried|try|tested|test|checked|check) (?:(?:it|this|on|with|[A-Z][\w.]*) )*$"
        );
        mentions.retain(|mention| !not_tried.is_match(&statement.text[..mention.at.start]));
        if mentions.is_empty() || statement.printed && mentions[0].component.is_none() {
            continue;
        }
        let text = regex!(r"https?://[^\s)]*[^\s),;.]")
            .replace_all(&statement.text, |url: &regex::Captures| "_".repeat(url[0].len()));
        let cues = if statement.printed
            && !regex!(r"(?i)^\W*(?:good|bad|works|fails|broken)|(?:ok|pass|fail)\w*\W*$").is_match(&text)
        {
            Vec::new()
        } else {
            cues::find(&text)
        };
        // "It did not on 1.8" leans on the sentence before.
        let before = claims.last().filter(|claim| claim.sentence + 1 == sentence).and_then(|claim| claim.verdict);
        let mut verdicts = judge(&text, &mentions, &cues, before);
        judge_ranges(&statement.text, &mentions, &mut verdicts);
        judge_pair(&text, &mentions, &mut verdicts);
        if statement.round > 0 {
            correct(statement, &mut mentions, &mut verdicts, &mut claims);
        }
        let conditional =
            regex!(r"(?i)\b(?:without|unless|if|when|with (?:-|[A-Z]+_|an? )|default|instead|on the CPU)")
                .is_match(&text);
        // A title, like a form's plain "Version" field, names the version that has the problem.
        let is_subject = sentence == 0 || regex!(r"(?i)^\W*(?:(?:current|installed) )?version\W+\S+$").is_match(&text);
        let context = statement.context.or((is_subject && mentions.len() == 1).then_some(Verdict::Bad));
        let seconds = |at: usize| match mentions.get(at + 1) {
            _ if mentions.len() == 1 => statement.seconds,
            Some(next) => symptom::seconds(between(&text, &mentions[at], next)),
            None => symptom::seconds(&statement.text[mentions[at].at.end..]),
        };
        claims.extend(mentions.iter().zip(verdicts).enumerate().map(|(at, (mention, verdict))| Claim {
            verdict: verdict.or(context).filter(|_| !mention.component.as_deref().is_some_and(is_platform)),
            component: mention.component.clone(),
            revision: mention.revision.clone(),
            seconds: seconds(at),
            sentence,
            round: statement.round,
            conditional,
            has_fix: regex!(r"(?i)\b(?:fixed|resolved|solved|gone|fix (?:is|landed)|works again)(?: again| already| now)? (?:in|on|by|with|as of|since) (?:[\w.]+ ){0,2}$")
                .is_match(&statement.text[..mention.at.start]),
            is_named: mention.component.is_some(),
            is_singled_out: !statement.printed && !is_untried(&text),
        }));
        if claims.len() > MOST_CLAIMS {
            break;
        }
    }
    claims
}

fn between<'a>(text: &'a str, left: &Mention, right: &Mention) -> &'a str {
    text.get(left.at.end..right.at.start).unwrap_or("")
}

/// The stretches of a sentence that can each have their own verdict. A list of revisions stays in one.
fn clauses(text: &str, mentions: &[Mention], cues: &[Cue]) -> Vec<Range<usize>> {
    let lists: Vec<Range<usize>> = mentions
        .windows(2)
        .filter(|pair| {
            regex!(r"^(?:,? (?:and|or) |, )(?:on |in |with )?(?:[A-Z][\w.]* )?$")
                .is_match(between(text, &pair[0], &pair[1]))
        })
        .filter(|pair| {
            // In "works on 1.8, 1.9 fails" the second revision has a verb of its own.
            let plain = || cues.iter().filter(|cue| !cue.weak);
            let led = plain().any(|cue| {
                text.get(cue.at.end..pair[0].at.start)
                    .is_some_and(|gap| !regex!(r"[,;]| but | while | whereas ").is_match(gap))
                    && !mentions.iter().any(|other| other.at.end <= cue.at.start && cue.at.start - other.at.end < 5)
            });
            let followed = plain().any(|cue| {
                text.get(pair[1].at.end..cue.at.start).is_some_and(|gap| {
                    regex!(
                        r"^:? (?:(?:it|is|are|was|were|has|does|do|did|not|[a-z]+n't|both|still|just|now|",
                        r"always|seems|runs|gives|an?|the|no|longer) )*$"
                    )
                    .is_match(gap)
                })
            });
            !(led && (followed || regex!(r"^ (?:does|is|do) ?n[o']t").is_match(&text[pair[1].at.end..])))
        })
        .map(|pair| pair[0].at.end..pair[1].at.start)
        .collect();
    let breaks = regex!(
        r"[,;] | [—–/] |[()]|\b(?:but|while|whereas|and|though|although|yet|however|then|",
        r"unlike|vs|versus|than|compared)\b"
    )
    .find_iter(text);
    let mut starts = vec![0];
    starts.extend(breaks.map(|found| found.start()).filter(|at| !lists.iter().any(|list| list.contains(at))));
    starts.push(text.len());
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn judge(text: &str, mentions: &[Mention], cues: &[Cue], mut previous: Option<Verdict>) -> Vec<Option<Verdict>> {
    let clauses = clauses(text, mentions, cues);
    let cues_in = |clause: &Range<usize>| {
        let inside = || cues.iter().filter(|cue| clause.contains(&cue.at.start));
        let weak = inside().all(|cue| cue.weak);
        inside().filter(|cue| cue.weak == weak).collect::<Vec<_>>()
    };
    let first_in = |clause: &Range<usize>| mentions.iter().find(|mention| clause.contains(&mention.at.start));
    let mut verdicts = Vec::new();
    for mention in mentions {
        let at = clauses.iter().position(|clause| clause.contains(&mention.at.start)).unwrap_or(0);
        let clause = &clauses[at];
        let own = cues_in(clause);
        let before = own.iter().rfind(|cue| cue.at.start < mention.at.start);
        let after = own.iter().find(|cue| cue.at.start > mention.at.start);
        let cue_leads = own.first().zip(first_in(clause)).is_some_and(|(cue, first)| cue.at.start < first.at.start);
        let cue = if cue_leads { before.or(after) } else { after.or(before) };
        let neighbour = |side: &mut dyn Iterator<Item = &Range<usize>>| {
            let free = side.take(3).take_while(|other| first_in(other).is_none());
            free.flat_map(cues_in).find(|cue| !cue.weak).map(|cue| cue.verdict)
        };
        let words = &text[clause.clone()];
        let lead = &text[clause.start.min(mention.at.start)..mention.at.start];
        let lead_in_sentence = &text[..mention.at.start];
        let is_contrast = regex!(r"(?i)\bnot\b|n't\b|no longer|^(?:unlike|than|vs|versus|compared)\b").is_match(words);
        let verdict = match cue {
            // "Any version newer than 0.8 fails" names the last good one.
            _ if regex!(r"(?i)(?:(?:great|lat|new|high)er than|\b(?:versions?|releases?|anything) (?:after|above|beyond|past)|[^=-]> ?) ?(?:v|[\w.]+ )?$").is_match(lead_in_sentence) => {
                (cues::verdict(text) != Some(Verdict::Good) || regex!(r"(?i)can(?:no|')t").is_match(text)).then_some(Verdict::Good)
            }
            // "Worked before 1.9" names the first bad revision.
            Some(_)
                if regex!(r"(?i)\b(?:before|prior to|until (?:I |we )?(?:upgrad|updat|mov)\w+ to) (?:[\w.]+ )?$")
                    .is_match(lead) =>
            {
                Some(Verdict::Bad)
            }
            Some(_) if regex!(r"(?i)(?:regress|upgrad|updat)\w* (?:from|relative to) (?:[\w.]+ )?$").is_match(lead) => {
                Some(Verdict::Good)
            }
            Some(cue) => Some(cue.verdict),
            None if regex!(r"(?i)(?:not|n't|never) (?:yet )?(?:tried|try|test|check|know|sure)").is_match(words) => {
                None
            }
            None if is_contrast => {
                // A sentence that opens with a comparison sets its revision against the report's subject.
                let subject = regex!(r"(?i)^(?:vs|versus|compared)\b").is_match(text).then_some(Verdict::Bad);
                previous.or_else(|| neighbour(&mut clauses[..at].iter().rev())).or(subject).map(Verdict::opposite)
            }
            None if regex!(r"(?i)\b(?:so|too|also|as well|same|likewise)\b").is_match(words) && previous.is_some() => {
                previous
            }
            None if words.starts_with('(') => {
                let lead_in = clauses[..at].last().filter(|other| first_in(other).is_none());
                // In "pytorch 2.7 (triton 3.3)" the brackets say more of the same stack.
                let is_of_another = |other: &Mention| other.component != mention.component && mention.component.is_some();
                let outside = mentions[..verdicts.len()].last().filter(|other| is_of_another(other)).and(previous);
                lead_in.map_or(outside, |other| cues_in(other).last().map(|cue| cue.verdict))
            }
            None => {
                // "Up to 0.50 it took 20 ms" tells how things were before the change.
                let is_past = regex!(r"(?i)^(?:but |while |whereas )?(?:up (?:to|until|through)|until|through) (?:[\w.]+ ){0,2}$").is_match(lead);
                let nearby = neighbour(&mut clauses[at + 1..].iter());
                nearby.or(is_past.then_some(Verdict::Good)).or_else(|| neighbour(&mut clauses[..at].iter().rev()))
            }
        };
        if cue.is_some() || !is_contrast {
            previous = verdict.or(previous);
        }
        verdicts.push(verdict);
    }
    verdicts
}

/// "From A to B", "between A and B", `A → B` and `A...B` give both ends.
fn judge_ranges(text: &str, mentions: &[Mention], verdicts: &mut [Option<Verdict>]) {
    for (at, pair) in mentions.windows(2).enumerate() {
        let (lead, gap) = (&text[..pair[0].at.start], between(text, &pair[0], &pair[1]));
        let is_move = regex!(r"^ to (?:either )?(?:[\w.]+ )?$").is_match(gap)
            && regex!(r"(?i)grad|updat|bump|went|going|mov|switch|regress|chang|revert|roll|after|drop|slow|broke")
                .is_match(text);
        let is_range = regex!(r"^ ?(?:\.\.\.?|-+>|=>|→|⇒) ?$").is_match(gap)
            || regex!(r"(?i)between (?:[\w.]+ ){0,2}$").is_match(lead) && gap.starts_with(" and ");
        let is_reversed = regex!(r"^ from (?:[\w.]+ )?$").is_match(gap);
        if is_move || is_range || is_reversed {
            let backwards = regex!(r"(?i)downgrad|revert|(?:go\w*|went|roll\w*|switch\w*|mov\w*) back|↓")
                .is_match(lead)
                != is_reversed;
            let first = if backwards { Verdict::Bad } else { Verdict::Good };
            (verdicts[at], verdicts[at + 1]) = (Some(first), Some(first.opposite()));
        }
    }
}

/// In "1.8 prints 6, but 1.9 crashes" the one verdict implies the other.
fn judge_pair(text: &str, mentions: &[Mention], verdicts: &mut [Option<Verdict>]) {
    let [first, second] = mentions else { return };
    let comparable = (first.component == second.component || second.component.is_none())
        && mentions.iter().all(|mention| looks_like_version(&mention.revision));
    let (old, new) = if version_key(&first.revision) < version_key(&second.revision) { (0, 1) } else { (1, 0) };
    if comparable
        && !is_untried(text)
        && matches!((verdicts[old], verdicts[new]), (None, Some(Verdict::Bad)) | (Some(Verdict::Good), None))
    {
        (verdicts[old], verdicts[new]) = (Some(Verdict::Good), Some(Verdict::Bad));
    }
}

fn is_untried(text: &str) -> bool {
    regex!(r"(?i)\b(?:tried|try|test(?:ed)?|check(?:ed)?|know|sure|also|too|as well|same)\b").is_match(text)
}

/// Withdraws what an edit or a later comment takes back.
fn correct(
    statement: &Statement,
    mentions: &mut Vec<Mention>,
    verdicts: &mut Vec<Option<Verdict>>,
    claims: &mut Vec<Claim>,
) {
    let text = &statement.text;
    let swap = mentions.windows(2).position(|pair| {
        regex!(r"^,? \(?(?:not|instead of|rather than) $").is_match(between(text, &pair[0], &pair[1]))
    });
    if let Some(at) = swap {
        let withdrawn = mentions.remove(at + 1);
        verdicts.remove(at + 1);
        let earlier =
            claims.iter().filter(|claim| claim.revision == withdrawn.revision).find_map(|claim| claim.verdict);
        verdicts[at] = earlier.or(verdicts[at]);
        claims.retain(|claim| claim.revision != withdrawn.revision);
    } else if regex!(
        r"(?i)\b(?:meant|typo|correction|should (?:be|read)|(?:first|last) (?:\w+ )?(?:good|",
        r"bad|working|broken|failing))\b"
    )
    .is_match(text)
        && !regex!(r"(?i)\b(?:also|too|as well)\b").is_match(text)
    {
        let restated = |claim: &Claim| {
            mentions.iter().zip(&*verdicts).any(|(mention, verdict)| {
                verdict.is_some()
                    && *verdict == claim.verdict
                    && (mention.component.is_none()
                        || claim.component.is_none()
                        || mention.component == claim.component)
            })
        };
        for claim in claims.iter_mut().filter(|claim| claim.round < statement.round && restated(claim)) {
            claim.verdict = None;
        }
    }
}
