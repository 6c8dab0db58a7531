//! The language of a piece of code.

#[derive(Debug, PartialEq)]
pub struct Language {
    pub name: &'static str,
    /// The first is the usual one.
    pub extensions: &'static [&'static str],
    /// Signs of the language, as a regex. Empty where only a tag or a file name tells.
    signs: &'static str,
}

/// Of languages with equal evidence the earlier wins, so dialects come before C.
static LANGUAGES: [Language; 18] = [
    Language {
        name: "julia",
        extensions: &["jl", "jldoctest"],
        signs: concat!(
            r"^\s*(?:using [A-Za-z][\w.]*\s*(?:$|[,:;#])|end\b|function [\w.!]+\(|@(?:cuda|roc|",
            r"metal|oneapi|show|assert|test|btime|time|inbounds|kernel) )|\w!\(|^\s*println\(|",
            r"[\w)] \.[=+*]"
        ),
    },
    Language {
        name: "python",
        extensions: &["py", "pycon", "ipython", "python3"],
        signs: concat!(
            r"^\s*(?:import [a-z][\w.]*\s*(?:$|as |[,;#])|from [\w.]+ import |def \w+\(|",
            r"assert [^(]|(?:for|if|with) .*:$)"
        ),
    },
    Language {
        name: "llvm-ir",
        extensions: &["ll", "llvm", "bc"],
        signs: r"^\s*(?:(?:define|declare) .*@|target triple|ret \w+)",
    },
    Language { name: "mlir", extensions: &["mlir"], signs: r"^\s*(?:func|gpu|tt)\.(?:func|module) " },
    Language {
        name: "wgsl",
        extensions: &["wgsl"],
        signs: r"@(?:compute|vertex|fragment|group\(|workgroup_size)|\bvar<\w+",
    },
    Language { name: "cuda", extensions: &["cu", "cuh", "cui"], signs: r"__(?:global|device|shared)__|<<<" },
    Language {
        name: "opencl",
        extensions: &["cl"],
        signs: r"\b(?:__)?kernel void|^(?:__)?kernel\s*$|\b__global |get_global_id\(",
    },
    Language { name: "hip", extensions: &["hip"], signs: "" },
    Language { name: "glsl", extensions: &["comp", "frag", "vert"], signs: r"^#version \d|^layout ?\(" },
    Language { name: "hlsl", extensions: &["hlsl"], signs: r"\[numthreads|\bSV_\w+" },
    Language { name: "metal", extensions: &["metal"], signs: "" },
    Language { name: "ptx", extensions: &["ptx"], signs: r"^\.(?:visible|target) " },
    Language { name: "rust", extensions: &["rs"], signs: r"^\s*(?:use \w+::|let mut )" },
    Language { name: "cpp", extensions: &["cpp", "cc", "cxx", "hpp", "c++", "ii"], signs: "" },
    Language { name: "c", extensions: &["c", "h", "i"], signs: "" },
    Language { name: "mir", extensions: &["mir"], signs: r"^(?:body: +\||tracksRegLiveness:)" },
    Language { name: "assembly", extensions: &["s"], signs: "" },
    Language { name: "spirv", extensions: &["spv"], signs: "" },
];

/// The language that a fence's tag or a file's extension names.
pub fn named(word: &str) -> Option<&'static Language> {
    let word = word.trim_end_matches("-repl");
    LANGUAGES.iter().find(|language| language.name == word || language.extensions.contains(&word))
}

pub fn of_file(name: &str) -> Option<&'static Language> {
    named(name.rsplit_once('.')?.1)
}

/// What the code itself shows counts for more than its tag.
pub fn of_code(text: &str, tag: &str) -> Option<&'static Language> {
    static SIGNS: std::sync::LazyLock<regex::RegexSet> = std::sync::LazyLock::new(|| {
        let signs =
            LANGUAGES.iter().map(|language| if language.signs.is_empty() { r"[^\s\S]" } else { language.signs });
        regex::RegexSet::new(signs).expect("valid regexes")
    });
    let mut scores = [0_usize; LANGUAGES.len()];
    // A kernel in a string says nothing about the program around it.
    for line in text
        .split("\"\"\"")
        .flat_map(|piece| piece.split("'''"))
        .enumerate()
        .filter(|(at, _)| at % 2 == 0)
        .flat_map(|(_, piece)| piece.lines())
    {
        SIGNS.matches(line).iter().for_each(|at| scores[at] += 1);
    }
    let tagged = named(tag);
    let ranked = LANGUAGES.iter().zip(scores).filter(|(_, score)| *score > 0).rev();
    let shown = ranked.max_by_key(|(language, score)| 2 * score + usize::from(Some(*language) == tagged));
    let looks_like_c = || {
        regex!(r"(?m)^\s*(?:#include|typedef .*;|(?:(?:static|unsigned) )*(?:int|void|float|double|long|char|short)\b[ *]+\w+ ?\()")
            .is_match(text)
    };
    let looks_like_cpp = || {
        regex!(r"(?m)^\s*(?:template ?<|namespace \w+|(?:class|struct) \w+ *: *public|#include <\w+>)|\bstd::|\bconstexpr \w+ ").is_match(text)
    };
    let guessed =
        || if looks_like_cpp() && text.contains(';') { named("cpp") } else { named("c").filter(|_| looks_like_c()) };
    shown.map(|(language, _)| language).or(tagged).or_else(guessed)
}

impl Language {
    /// Whether a file in it is a program that loads the others.
    pub fn is_script(&self) -> bool {
        matches!(self.name, "julia" | "python")
    }

    pub fn is_run_by(&self, program: &str) -> bool {
        match program {
            "julia" => self.name == "julia",
            "python" | "ipython" | "pytest" => self.name == "python",
            _ => !self.is_script(),
        }
    }
}
