//! The libraries that a repro imports, and the file that locks their versions.

use std::collections::BTreeSet;

use bisectrix_engine::job::Content;

use crate::document::Part;
use crate::repro::Repro;

const JULIA_STANDARD: &str = concat!(
    "Base Core Main Artifacts Base64 CRC32c Dates DelimitedFiles Distributed Downloads FileWatching ",
    "Future InteractiveUtils LazyArtifacts LibGit2 Libdl LinearAlgebra Logging Markdown Mmap Pkg Printf ",
    "Profile REPL Random SHA Serialization SharedArrays Sockets SparseArrays Statistics TOML Tar Test ",
    "UUIDs Unicode"
);
const PYTHON_STANDARD: &str = concat!(
    "__future__ _thread abc annotationlib argparse array ast asyncio atexit base64 bdb binascii bisect builtins bz2 ",
    "calendar cmath cmd code codecs codeop collections colorsys compileall compression concurrent configparser ",
    "contextlib contextvars copy copyreg cProfile csv ctypes curses dataclasses datetime dbm decimal difflib dis ",
    "distutils doctest email encodings ensurepip enum errno faulthandler fcntl filecmp fileinput fnmatch fractions ",
    "ftplib functools gc getopt getpass gettext glob graphlib grp gzip hashlib heapq hmac html http imaplib imp ",
    "importlib inspect io ipaddress itertools json keyword linecache locale logging lzma mailbox marshal math ",
    "mimetypes mmap modulefinder multiprocessing netrc numbers opcode operator optparse os pathlib pdb pickle ",
    "pickletools pkgutil platform plistlib poplib posix posixpath pprint profile pstats pty pwd py_compile pyclbr ",
    "pydoc pyexpat queue quopri random re readline reprlib resource rlcompleter runpy sched secrets select ",
    "selectors shelve shlex shutil signal site smtplib socket socketserver sqlite3 ssl stat statistics string ",
    "stringprep struct subprocess symtable sys sysconfig syslog tabnanny tarfile tempfile termios textwrap ",
    "threading time timeit tkinter token tokenize tomllib trace traceback tracemalloc tty turtle types typing ",
    "unicodedata unittest urllib uuid venv warnings wave weakref webbrowser wsgiref xml xmlrpc zipapp zipfile ",
    "zipimport zlib zoneinfo"
);
/// Modules that are installed under another name.
const DISTRIBUTIONS: [(&str, &str); 12] = [
    ("absl", "absl-py"),
    ("skimage", "scikit-image"),
    ("mpl_toolkits", "matplotlib"),
    ("dateutil", "python-dateutil"),
    ("attr", "attrs"),
    ("cupyx", "cupy"),
    ("warp", "warp-lang"),
    ("cuda", "cuda-python"),
    ("PIL", "pillow"),
    ("sklearn", "scikit-learn"),
    ("cv2", "opencv-python"),
    ("yaml", "pyyaml"),
];
const MOST_IMPORTS: usize = 200;

pub fn imports(repro: &Repro) -> BTreeSet<String> {
    let standard = match repro.language.name {
        "julia" => JULIA_STANDARD,
        "python" => PYTHON_STANDARD,
        _ => return BTreeSet::new(),
    };
    let libraries = modules(repro).into_iter().filter(|name| !standard.split(' ').any(|known| known == *name));
    libraries
        .filter(|name| !repro.files.contains_key(&format!("{name}.py")))
        .map(|name| {
            DISTRIBUTIONS.iter().find(|(module, _)| *module == name).map_or(name, |(_, package)| package).to_owned()
        })
        .take(MOST_IMPORTS)
        .collect()
}

/// All that the repro's scripts import, the standard library included.
pub fn modules(repro: &Repro) -> BTreeSet<&str> {
    let statement = regex!(
        r"(?m)(?:^|;)[ \t]*(?:@everywhere |@time )?(?:from +([\w.]+) +import\b|(?:using|",
        r"import) +((?:[\w. ]+,\s*)*[\w.]+))"
    );
    let scripts = repro.files.iter().filter_map(|(name, content)| match content {
        Content::Text(text) if *name == repro.main || name.ends_with(repro.language.extensions[0]) => Some(text),
        _ => None,
    });
    let lists =
        scripts.flat_map(|text| statement.captures_iter(text)).filter_map(|found| found.get(1).or(found.get(2)));
    let items = lists.flat_map(|list| list.as_str().split(','));
    items.filter_map(|item| item.trim().split(['.', ' ']).next()).filter(|name| !name.is_empty()).collect()
}

/// A whole Manifest or requirements file, as its name and text.
pub fn lock(parts: &[Part], imports: &BTreeSet<String>) -> Option<(&'static str, String)> {
    parts.windows(2).find_map(|pair| {
        let Part::Output(text) = &pair[1] else { return None };
        let caption = if let Part::Prose(line) | Part::Shell(line) = &pair[0] { line } else { "" };
        if regex!(r"(?i)excerpt|relevant|partial|trimmed|grep").is_match(caption)
            || regex!(r"(?m)^\W*(?:\.\.\.|…)").is_match(text)
        {
            return None;
        }
        let has_entry = |name| text.contains(&format!("[[deps.{name}]]")) || text.contains(&format!("[[{name}]]"));
        let is_manifest = regex!(r"manifest_format|^# This file is machine-generated").is_match(text)
            // Without these hashes it has been cut down, and cannot be installed.
            && text.contains("git-tree-sha1")
            && !imports.is_empty()
            && imports.iter().all(has_entry);
        let is_pinned = |line: &str| regex!(r"^(?:[\w.\[\]-]+ ?==\S+)?\s*(?:#.*)?$").is_match(line);
        let is_requirements = text.lines().all(is_pinned) && text.contains("==") && {
            let lower = text.to_lowercase();
            !imports.is_empty() && imports.iter().all(|name| lower.contains(name))
        };
        let name = if is_manifest { Some("Manifest.toml") } else { is_requirements.then_some("requirements.txt") };
        name.map(|name| (name, format!("{text}\n")))
    })
}
