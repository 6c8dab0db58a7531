//! One line of an error, and whether two are the same error.

use std::collections::HashSet;

use lazy_regex::{regex, regex_captures, regex_is_match};

use super::numbers::{ROUNDING_ERROR, is_drift, with_plain_numbers};
use crate::text::clipped;

const MOST_WORDS: usize = 60;

/// Words that rewording changes freely, and that tell no bug from another.
const FILLER: &str = "a an the to of in is was be for with at on failed error fatal loaderror reason";

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub text: String,
    /// Its words, without those that change from one revision to the next.
    pub words: Vec<String>,
    /// Its error codes and wrong values.
    pub values: Vec<String>,
}

impl Line {
    /// Masks paths, addresses, hashes, line numbers and the numbers in generated names.
    pub fn new(text: &str) -> Self {
        Line::read(text, false)
    }

    /// For a line that is no diagnostic, so that any number in it may be the wrong value.
    pub fn with_all_numbers(text: &str) -> Self {
        Line::read(text, true)
    }

    /// A line that is the same as another only if `key` is.
    pub fn known_by(text: &str, key: &str) -> Self {
        Line { text: clipped(text.trim(), 400), words: vec![key.split_whitespace().collect()], values: Vec::new() }
    }

    fn read(text: &str, all_numbers: bool) -> Self {
        let text = clipped(text.trim(), 400);
        if let Some(key) = exact_key(&text) {
            return Line::known_by(&text, key);
        }
        let varies_by_itself = regex!(
            r"(?x) [\w.~+-]*(?:/[\w.+-]+){2,}(?:[:(]\d+)* | [\w./+-]+\.[A-Za-z]\w{0,3}(?:[:(]\d+)+
            | [\w-]+\.(?:ptx|cubin|spv|ll|bc|o|s|tmp)\b | \bline\ \d+ | \bv?\d+\.\d+\.\d[\w.+-]* | [%\#$@]\d+\b
            | 0x[0-9a-fA-F]{9,} | \bg?(?:\d+[a-f]|[a-f]+\d)[0-9a-f]{5,}\b | [g-zA-Z_][0-9a-f]{16,}"
        );
        let plain = varies_by_itself.replace_all(without_exception_class(&text), " ");
        let plain = with_plain_numbers(&plain);
        let values = if all_numbers || tells_a_wrong_value(&plain) { numbers(&plain) } else { codes(&plain) };
        Line { words: words(&plain), values, text }
    }

    /// A few added or dropped words are rewording. A replaced word, or an added "not", is another bug.
    pub fn is_worded_like(&self, other: &Line) -> bool {
        let (few, many) = shorter_first(&self.words, &other.words);
        let denies = |words: &[String]| words.iter().any(|word| word == "not");
        denies(few) == denies(many)
            && few.len() * 5 >= many.len() * 3
            && few.iter().all(|word| many.iter().any(|other| same_word(word, other)))
    }

    /// A later revision may print more of them.
    pub fn has_values_like(&self, other: &Line) -> bool {
        let (few, many) = shorter_first(&self.values, &other.values);
        let mut rest = many.iter();
        few.iter().all(|value| rest.any(|other| value == other || is_drift(value, other)))
    }

    /// Whether it is a check that failed by no more than rounding. Nothing, if it gives no values to tell by.
    pub fn is_drift(&self) -> Option<bool> {
        let fractions: Vec<&String> = self.values.iter().filter(|value| value.contains(['.', 'e', 'n'])).collect();
        match fractions[..] {
            [.., a, b] if a != b => Some(is_drift(a, b)),
            [error] if regex_is_match!(r"(?i)\brel", &self.text) => {
                Some(error.parse::<f64>().is_ok_and(|error| error.abs() <= ROUNDING_ERROR))
            }
            _ => None,
        }
    }
}

fn shorter_first<'a>(a: &'a [String], b: &'a [String]) -> (&'a [String], &'a [String]) {
    if a.len() <= b.len() { (a, b) } else { (b, a) }
}

/// Libraries rename their exceptions, and a message of several words says enough by itself.
fn without_exception_class(text: &str) -> &str {
    let message = regex_captures!(r"^[\w.]+(?:Error|Exception): ((?:\S+ +){4}.+)", text);
    message.map_or(text, |(_, message)| message)
}

/// What alone names a failure: an asserted expression, or the file of an `UNREACHABLE` or a panic.
fn exact_key(text: &str) -> Option<&str> {
    let asserted = regex_captures!(r"Assertion [`'](.+)[`'] failed|^Expression: (.+)", text);
    let asserted = asserted.map(|(_, in_c, in_a_test)| if in_c.is_empty() { in_a_test } else { in_c });
    let unreachable =
        || regex_captures!(r"(?:UNREACHABLE executed|panicked) at (?:\S*/)?([\w.-]+):\d", text).map(|(_, file)| file);
    // Which check of the allocator trips over damaged memory is chance.
    let is_heap =
        || regex_is_match!(r"^(?:\w*(?:alloc|free)\w*\(\)|munmap_chunk\(\)): |^double free|^corrupted ", text);
    asserted.or_else(unreachable).or_else(|| is_heap().then_some("damaged heap"))
}

fn words(plain: &str) -> Vec<String> {
    let plain = regex!(r"(?i)\b(?:can ?not|could not|\w+n't|unable to|failed to)\b").replace_all(plain, "not");
    let plain = regex!(r"0x[0-9a-fA-F]+|\b\d[\d.]*(?:e[-+]?\d+)?\b|(?i:\b(?:nan|inf)\b)").replace_all(&plain, " ");
    // Julia prints an `Array` under these names since 1.6.
    let plain = regex!(r"(?:Vector|Matrix)\{").replace_all(&plain, "Array{");
    // GPUCompiler has called what it compiles by each of these names.
    let plain =
        regex!(r"(compiling|compilation of) (?:kernel|function|MethodInstance for) ").replace_all(&plain, "$1 ");
    let word = |word: &str| {
        // A diagnostic's code, a type and an architecture keep their digits.
        let has_meaningful_digits = regex_is_match!(
            r"^(?:[A-Z]\d{3,5}|(?i:(?:v\d+)?(?:[iuf]|bf|fp|u?int|b?float|vec)\d{1,3}(?:_t)?|sm_\d+a?|gfx\w+))$",
            word
        );
        let word = word.to_lowercase();
        if has_meaningful_digits {
            word
        } else {
            word.replace(|c: char| c.is_ascii_digit(), "").trim_matches('_').into()
        }
    };
    let found = regex!(r"\w+").find_iter(&plain).map(|found| word(found.as_str()));
    let mut words: Vec<String> = found.filter(|word| !word.is_empty()).take(MOST_WORDS).collect();
    let is_filler = |word: &String| FILLER.split(' ').any(|filler| filler == word);
    if words.iter().any(|word| !is_filler(word)) {
        words.retain(|word| !is_filler(word));
    }
    words
}

fn tells_a_wrong_value(line: &str) -> bool {
    regex_is_match!(
        r"(?i)\b(?:got|expected|actual|wanted|wrong|evaluated|results?)\b|mismatch|differ|[!=]=|max\w* .*err|^(?:left|right): ",
        line
    )
}

fn numbers(line: &str) -> Vec<String> {
    let number = regex!(r"-?\b(?:0x[0-9a-fA-F]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|(?i:nan|inf))\b");
    number.find_iter(line).map(|found| found.as_str().to_lowercase()).take(MOST_WORDS).collect()
}

/// Other numbers in a diagnostic are sizes and counts, which move while the bug stays.
fn codes(line: &str) -> Vec<String> {
    let code = regex!(
        r"(?xi) (?:err(?:or|no)?|code|status|return(?:ed|s)?|failed(?:\ with)?|xid)
            (?: [\ =(\[]+ (-?(?:0x[0-9a-f]+|\d+))\b | :\ * (-?(?:0x[0-9a-f]+|\d+)) \ *(?:$|[(,:;]|at\ ) )
        | \w\ ?\((-?\d+)\)\W*$"
    );
    let found = code.captures_iter(line).filter_map(|found| found.iter().skip(1).flatten().next());
    found.map(|code| code.as_str().to_owned()).collect()
}

/// Whether the output has half of the reported words. That will do, since people trim what they paste.
pub fn has_reported_words(reported: &str, output: &str) -> bool {
    let words_in = |text: &str| -> HashSet<String> {
        let without_paths = |line| regex!(r"\S*(?:/[\w.+-]+){2,}\S*|\S+\.\w{1,4}[:(]\d+").replace_all(line, " ");
        text.lines().take(2000).flat_map(|line| words(&clipped(&without_paths(line), 400))).collect()
    };
    let (reported, printed) = (words_in(&clipped(reported, 1000)), words_in(output));
    let found = reported.iter().filter(|word| printed.iter().any(|other| same_word(word, other)));
    found.count() * 2 >= reported.len()
}

/// Equal, or but for a letter at either end: a plural, or `ijl_invoke` for `jl_invoke`.
pub fn same_word(a: &str, b: &str) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let added = long.strip_prefix(short).or(long.strip_suffix(short));
    a == b
        || short.len() >= 5 && added.is_some_and(|added| added.len() == 1 && added.as_bytes()[0].is_ascii_alphabetic())
}
