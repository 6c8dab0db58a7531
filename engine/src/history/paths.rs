//! What a file's path says of it.

use lazy_regex::regex_is_match;

/// False for documents, tests and the like. It goes by common names, so it may order a search but never decide one.
pub fn is_built(path: &str) -> bool {
    let is_in_other_folder = regex_is_match!(
        r"(^|/)(docs?|Documentation|tests?|testsuite|unittests|examples|benchmarks|\.github|\.buildkite|\.circleci)/",
        path
    );
    let is_document = regex_is_match!(
        r"\.(md|rst|adoc|texi)$|(^|/)(README|NEWS|CHANGELOG|Change[Ll]og|LICENSE|COPYING|AUTHORS|TODO|CODEOWNERS)(\.txt)?$|(^|/)\.(gitignore|mailmap)$",
        path
    );
    // GCC describes its targets in `.md` files.
    !(is_in_other_folder || is_document && !path.contains("config/"))
}

/// How many parts two paths share at their ends. A build's paths start elsewhere than the repository's.
pub fn shared_ending(one: &str, other: &str) -> usize {
    one.rsplit('/').zip(other.rsplit('/')).take_while(|(one, other)| one == other).count()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The file's name up to its first dot.
pub fn stem(path: &str) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

/// Empty if there is none.
pub fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

#[test]
fn documents_and_tests_are_not_built() {
    for path in ["llvm/test/CodeGen/NVPTX/ldg.ll", "README", "docs/conf.py", "NEWS.md", ".github/workflows/ci.yml"] {
        assert!(!is_built(path), "{path}");
    }
    for path in ["gcc/config/nvptx/nvptx.md", "CMakeLists.txt", "stdlib/Test/src/Test.jl", "src/contest/a.c"] {
        assert!(is_built(path), "{path}");
    }
}
