//! A reducer for any text. It goes by lines, indentation and brackets, and tries the largest cuts first.

use std::ops::Range;

use lazy_regex::regex_is_match;

/// The ranges of bytes that one try takes out.
type Cut = Vec<Range<usize>>;

#[derive(Clone, Copy)]
enum Stage {
    /// So many blocks in a row, of those at this depth.
    Blocks {
        depth: usize,
        size: usize,
    },
    /// The first and the last line of a block, which leaves its body.
    Wrappers,
    Lines,
    Brackets,
}

pub struct Reducer {
    text: String,
    stage: Stage,
    /// The stage goes from the end of the text to its start, since what is used comes before its uses. This is how far.
    before: usize,
    tried: Option<String>,
    has_shrunk_this_round: bool,
}

impl Reducer {
    pub fn new(text: &str) -> Self {
        let mut reducer = Reducer {
            text: text.to_owned(),
            stage: Stage::Lines,
            before: 0,
            tried: None,
            has_shrunk_this_round: false,
        };
        reducer.enter(reducer.blocks_at(0));
        reducer
    }

    /// The next text to try, given how the last one did. Nothing, once no cut is left.
    pub fn next(&mut self, was_interesting: bool) -> Option<String> {
        if let Some(text) = self.tried.take().filter(|_| was_interesting) {
            (self.text, self.has_shrunk_this_round) = (text, true);
        }
        loop {
            let Some(cut) = self.cuts().into_iter().rfind(|cut| cut[0].start < self.before) else {
                let stage = self.next_stage()?;
                self.enter(stage);
                continue;
            };
            self.before = cut[0].start;
            let mut text = self.text.clone();
            cut.into_iter().rev().for_each(|range| text.replace_range(range, ""));
            return Some(self.tried.insert(text).clone());
        }
    }

    fn enter(&mut self, stage: Stage) {
        (self.stage, self.before) = (stage, usize::MAX);
    }

    /// Past the deepest blocks, it is the stage after them.
    fn blocks_at(&self, depth: usize) -> Stage {
        const MOST_DEPTH: usize = 12;
        match blocks(&lines(&self.text), depth).len() {
            count if count == 0 || depth > MOST_DEPTH => Stage::Wrappers,
            count => Stage::Blocks { depth, size: count.div_ceil(2) },
        }
    }

    fn next_stage(&mut self) -> Option<Stage> {
        Some(match self.stage {
            Stage::Blocks { depth, size: 1 } => self.blocks_at(depth + 1),
            Stage::Blocks { depth, size } => Stage::Blocks { depth, size: size.div_ceil(2) },
            Stage::Wrappers => Stage::Lines,
            Stage::Lines => Stage::Brackets,
            Stage::Brackets if std::mem::take(&mut self.has_shrunk_this_round) => self.blocks_at(0),
            Stage::Brackets => return None,
        })
    }

    /// In the order of the text.
    fn cuts(&self) -> Vec<Cut> {
        let lines = lines(&self.text);
        let bytes = |block: &Range<usize>| lines[block.start].bytes.start..lines[block.end - 1].bytes.end;
        match self.stage {
            Stage::Blocks { depth, size } => {
                blocks(&lines, depth).chunks(size).map(|chunk| chunk.iter().map(bytes).collect()).collect()
            }
            Stage::Wrappers => {
                let closed = (0..lines.len()).map(|at| block_at(&lines, at, lines.len()));
                let closed = closed.filter(|block| block.len() > 2 && lines[block.end - 1].is_closer);
                closed.map(|block| vec![lines[block.start].bytes.clone(), lines[block.end - 1].bytes.clone()]).collect()
            }
            Stage::Lines => lines.iter().map(|line| vec![line.bytes.clone()]).collect(),
            Stage::Brackets => insides_of_brackets(&self.text).into_iter().map(|inside| vec![inside]).collect(),
        }
    }
}

struct Line {
    bytes: Range<usize>,
    /// Absent for a blank line.
    indent: Option<usize>,
    /// How many more brackets it opens than it closes.
    opens: isize,
    /// It ends the block above it, or goes on with it.
    is_closer: bool,
    /// It belongs to the line below it.
    is_decorator: bool,
}

fn lines(text: &str) -> Vec<Line> {
    let mut start = 0;
    let line = |line: &str| {
        let count = |brackets: [char; 3]| line.matches(brackets).count() as isize;
        start += line.len();
        Line {
            bytes: start - line.len()..start,
            indent: line.find(|c: char| !c.is_whitespace()),
            opens: count(['(', '[', '{']) - count([')', ']', '}']),
            is_closer: regex_is_match!(
                r"^\s*(?:[)\]}{]|(?:end|else|elif|elseif|catch|except|finally|fi|done|esac)\b)",
                line
            ),
            is_decorator: regex_is_match!(r"^\s*(?:@[\w.]+(?:\(.*\))?|template *<.*>)\s*$", line),
        }
    };
    text.split_inclusive('\n').map(line).collect()
}

/// The line at `start` with all that belongs to it, and the blank lines after that.
fn block_at(lines: &[Line], start: usize, limit: usize) -> Range<usize> {
    let (first, mut end, mut open) = (&lines[start], start + 1, lines[start].opens);
    while let Some(line) = lines[..limit].get(end) {
        let is_inside = match (line.indent, first.indent) {
            (None, _) => true,
            (_, None) => false,
            (indent, own) => {
                indent > own || indent == own && (open > 0 || line.is_closer || lines[end - 1].is_decorator)
            }
        };
        if !is_inside {
            break;
        }
        (end, open) = (end + 1, open + line.opens);
    }
    start..end
}

/// As ranges of lines. Depth 0 is the whole text's, and each next one is inside those.
fn blocks(lines: &[Line], depth: usize) -> Vec<Range<usize>> {
    let body = |block: Range<usize>| {
        let head = block.clone().find(|&at| !lines[at].is_decorator).unwrap_or(block.start);
        let last = block.clone().rfind(|&at| lines[at].indent.is_some()).unwrap_or(head);
        head + 1..if lines[last].is_closer { last } else { last + 1 }
    };
    let bodies: Vec<Range<usize>> = match depth {
        0 => std::iter::once(0..lines.len()).collect(),
        _ => blocks(lines, depth - 1).into_iter().map(body).collect(),
    };
    let mut found = Vec::new();
    for Range { mut start, end } in bodies {
        while start < end {
            let is_part_of_parent = depth > 0 && lines[start].is_closer;
            let block = if is_part_of_parent { start..start + 1 } else { block_at(lines, start, end) };
            start = block.end;
            found.extend(Some(block).filter(|_| !is_part_of_parent));
        }
    }
    found
}

fn insides_of_brackets(text: &str) -> Vec<Range<usize>> {
    let (mut open, mut insides) = (Vec::new(), Vec::new());
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => open.push(at + 1),
            b')' | b']' | b'}' => insides.extend(open.pop().map(|start| start..at).filter(|inside| !inside.is_empty())),
            _ => {}
        }
    }
    insides.sort_by_key(|inside| inside.start);
    insides
}

#[cfg(test)]
mod tests {
    use super::Reducer;

    /// With the number of tries.
    fn reduce(text: &str, is_interesting: impl Fn(&str) -> bool) -> (String, usize) {
        let (mut reducer, mut smallest, mut tried) = (Reducer::new(text), text.to_owned(), Vec::new());
        let mut candidate = reducer.next(false);
        while let Some(text) = candidate {
            let is_kept = is_interesting(&text);
            if is_kept {
                smallest = text.clone();
            }
            if !tried.contains(&text) {
                tried.push(text);
            }
            candidate = reducer.next(is_kept);
        }
        (smallest, tried.len())
    }

    #[test]
    fn functions_go_whole_and_the_wrappers_around_what_matters_go_too() {
        let padding: String =
            (0..80).map(|n| format!("int f{n}(int x)\n{{\n  x += {n};\n  return x;\n}}\n\n")).collect();
        let kernel = "void k(int *p) {\n  int a = 1;\n  if (p) {\n    BUG(a, 2);\n  }\n  done();\n}\n";
        let compiles = |text: &str| {
            let is_balanced =
                [('{', '}'), ('(', ')')].iter().all(|(a, b)| text.matches(*a).count() == text.matches(*b).count());
            is_balanced && text.matches("return").count() == text.matches("(int x)\n{").count()
        };
        let shows = |text: &str| {
            text.split_once("void k(").is_some_and(|(_, body)| body.contains('{') && body.contains("BUG("))
        };
        let (smallest, tries) = reduce(&format!("{padding}{kernel}{padding}"), |text| compiles(text) && shows(text));
        assert_eq!(smallest, "void k() {\n    BUG();\n}\n");
        assert!(tries < 60, "{tries}");
    }

    #[test]
    fn a_decorator_goes_with_its_function_and_any_text_ends() {
        let text = "@jit\ndef unused():\n    pass\n\n@jit\ndef k():\n    é = 1\n    BUG\n";
        let is_python = |text: &str| text.matches("@jit\ndef").count() == text.matches("@jit").count();
        assert_eq!(
            reduce(text, |text| is_python(text) && text.contains("@jit\ndef k():\n") && text.contains("BUG")).0,
            "@jit\ndef k():\n    BUG\n"
        );
        for odd in ["", "\n\n", "}", "@a\n@b", ")(\n  (\r\n x"] {
            assert_eq!(reduce(odd, |_| false).0, odd);
        }
    }
}
