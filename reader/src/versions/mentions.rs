//! Finds the revisions in a sentence, and the component that each is written next to.

use std::ops::Range;

use crate::components::Vocabulary;

#[derive(Debug, Clone)]
pub struct Mention {
    pub at: Range<usize>,
    pub revision: String,
    pub component: Option<String>,
}

const MOST_IN_A_SENTENCE: usize = 40;

pub fn find(text: &str, vocabulary: &Vocabulary) -> Vec<Mention> {
    let tokens = regex!(
        r"(?-u)(?P<url>https?://[!-(*-~]+)|(?P<date>\b20\d\d-\d\d-\d\d\b)|",
        r"(?P<pull>(?:\bPR ?#?|\bpull(?: request |/)#?|#)\d+\b)|",
        r"\b[vV]?\d+(?:\.\d+)+(?:[-.]r?\d+[-.]g|\+git\.?)(?P<described>[0-9a-f]{7,40})\b|",
        r"(?P<hash>\b[0-9a-f]{7,40}\b)|\b[vV]?(?P<version>\d+\.x(?:\.[xy])?\b|\d+(?:\.\d+)+(?:\.x|[-.]?(?:rc|",
        r"alpha|beta|dev|DEV|post|a|b)\.?\d+|-DEV)?)|",
        r"(?P<number>\b\d+\b)|(?P<word>[A-Za-z]\w*(?:-[A-Za-z]\w*)*(?:\.jl)?)",
    );
    let mut mentions: Vec<Mention> = Vec::new();
    let mut named: Option<(String, usize)> = None;
    for token in tokens.captures_iter(text) {
        let at = token.get_match().range();
        let (before, after) = (&text[..at.start], &text[at.end..]);
        let filler = regex!(
            r"(?i)^(?:[\s:=@+(#-]|version|release|commit|from|is|was|at|to|on|that|which|last|",
            r"worked|works|upgrade|update|nightly)*$"
        );
        let beside =
            named.as_ref().filter(|(_, end)| filler.is_match(&text[*end..at.start])).map(|(name, _)| name.clone());
        let is_quantity =
            regex!(r"^(?:[%×]|x\b|[ef]-?\d| ?(?:[nμµum]?s|sec\w*|min\w*|times|[KMG]i?B|[GT]FLOP\w*|GHz)\b)")
                .is_match(after);
        let is_value = regex!(
            r"(?i)(?:returns?|prints?|gives?|gets?|got|expect\w*|instead of|should be|value|",
            r"off by|factor of|exit code|status|signal|\bline) $|-\w+=$"
        )
        .is_match(&before[before.floor_char_boundary(before.len().saturating_sub(24))..]);
        let mut add = |revision: &str, component| {
            mentions.push(Mention { at: at.clone(), revision: revision.to_owned(), component })
        };
        let is_pull = token.name("pull").is_some() || token[0].contains("/pull/");
        if is_pull && is_only_cited(before) {
            continue;
        } else if token.name("url").is_some() {
            linked(&token[0], at.start, vocabulary, &mut mentions);
        } else if let Some(word) = token.name("word").map(|word| word.as_str()) {
            let is_branch = matches!(word, "master" | "main" | "trunk" | "nightly" | "HEAD");
            let owner = regex!(r"^(?: branch| build)? of ([\w-]+(?:\.jl)?)").captures(after).filter(|_| is_branch);
            let beside = owner.and_then(|owner| vocabulary.component(&owner[1])).or(beside);
            if is_branch
                && (beside.is_some()
                    || after.starts_with(" branch")
                    || regex!(r"(?i)(?:\b(?:on|in|with|current|latest|recent|upstream|today's|of|to|and)|:) $|^\W*$")
                        .is_match(before))
                && !regex!(r"^(?:[(.]\w|\(| (?:thread|loop|function|kernel|\d))").is_match(after)
            {
                add(word, beside);
            } else if beside.is_some() && regex!(r"^v\d\d?$").is_match(word) && !regex!(r"^\.\w").is_match(after) {
                let is_toolkit = beside.as_deref() == Some("CUDA.jl") && word.len() == 3;
                add(&word[1..], if is_toolkit { Some("cuda".to_owned()) } else { beside });
            } else if let Some(component) = vocabulary.component(word) {
                named = Some((component, at.end));
            }
        } else if token.name("pull").is_some() {
            // A bare number is usually a related issue.
            if beside.is_some() || !token[0].starts_with('#') {
                add(&format!("pull/{}", token[0].trim_start_matches(|c: char| !c.is_ascii_digit())), beside);
            }
        } else if let Some(commit) = token.name("described") {
            add(commit.as_str(), beside);
        } else if let Some(version) =
            token.name("version").map(|version| version.as_str().trim_end_matches(['.', 'x', 'y']))
        {
            if !is_quantity && (!is_value || version.matches('.').count() > 1) {
                // The toolkit's versions are far above those of the Julia package of the same name.
                let is_toolkit = beside.as_deref() == Some("CUDA.jl") && regex!(r"^1\d\.").is_match(version);
                let is_driver = regex!(r"^[3-6]\d\d\.\d\d").is_match(version);
                let owner = is_toolkit.then_some("cuda").or(is_driver.then_some("driver"));
                add(version, owner.map(str::to_owned).or(beside));
            }
        } else if token.name("number").is_some() {
            let is_series = |mention: &Mention| mention.revision.len() == token[0].len() && mention.component.is_some();
            let continues = mentions.last().is_some_and(is_series) && !after.starts_with(['-', ':']);
            if (beside.is_some() || continues && !is_value)
                && !is_quantity
                && !regex!(r"^ (?:threads|runs|days|cores)").is_match(after)
                && ((2..=3).contains(&token[0].len()) || token[0].len() == 1 && is_short_series(before))
            {
                let component = beside.map(|name| if name == "CUDA.jl" { "cuda".to_owned() } else { name });
                mentions.push(Mention { at, revision: token[0].to_owned(), component });
            }
        } else if token.name("date").is_some()
            || token[0].contains(char::is_alphabetic)
                && token[0].contains(char::is_numeric)
                && !before.ends_with(['[', '+'])
        {
            add(&token[0], beside);
        }
        if mentions.len() >= MOST_IN_A_SENTENCE {
            break;
        }
    }
    mentions
}

/// Whether a single digit after these words is a version, as in "pocl 7".
fn is_short_series(before: &str) -> bool {
    regex!(r"(?i)\b(?:pocl|llvm|clang|rocm)[ -]$")
        .is_match(&before[before.floor_char_boundary(before.len().saturating_sub(8))..])
}

/// Whether the words before a pull request cite it, and do not say that it was installed.
fn is_only_cited(before: &str) -> bool {
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(80))..];
    let installed = regex!(
        r"(?i)\b(?:from|on|with|using|at|branch|checkout|checked out|install\w*|test\w*|tried)\b[^.]{0,12}$|\w#?$|\.jl \(?$"
    );
    !installed.is_match(before)
}

/// The revisions in a link to a commit, a release, a pull request or a comparison.
fn linked(url: &str, start: usize, vocabulary: &Vocabulary, mentions: &mut Vec<Mention>) {
    let url = url.trim_end_matches(['.', ',', ';', ':', '>']);
    let Some(link) = regex!(r"/([\w.-]+)/(?:-/)?(commits?|compare|releases/tag|pull)/([\w.-]+)").captures(url) else {
        return;
    };
    let Some(component) = vocabulary.component(&link[1]) else { return };
    let mut add = |at, name: &str| {
        let name = regex!(r"^(?:[a-z]+-|v)(\d+\.)").replace(name, "$1");
        let revision = if &link[2] == "pull" { format!("pull/{name}") } else { name.into_owned() };
        mentions.push(Mention { at, revision, component: Some(component.clone()) });
    };
    let path = link.get(3).map_or(0..0, |path| path.range());
    match link[3].split_once("..") {
        Some((old, new)) => {
            let new = new.trim_start_matches('.');
            add(start..start + path.start + old.len(), old);
            add(start + path.end - new.len()..start + url.len(), new);
        }
        None => add(start..start + url.len(), &link[3]),
    }
}
