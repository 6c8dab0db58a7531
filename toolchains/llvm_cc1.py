"""Runs the `clang -cc1` command of a crash reproducer, which another machine and maybe another release wrote.

usage: llvm_cc1.py SOURCE -cc1 [OPTION...]
       llvm_cc1.py SCRIPT [OPTION...]
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from typing import NoReturn

CANNOT_TEST = 125
CLANG = Path(os.environ["PREFIX"], "bin/clang")
MODES = ("-cc1", "-cc1as")

# Whatever these name belongs to the reporter's build or the reporter's clang.
NEVER_KEPT = re.compile(
    r"-o|-resource-dir|-dependency-file|-MT|-serialize-diagnostic-file|-split-dwarf-output|-opt-record-file|-load"
)
# These name a file to read, whose path may be relative.
READS_A_FILE = re.compile(
    r"-include(-pch)?|-mlink-(builtin-bitcode|bitcode-file)|-fcuda-include-gpubinary|-ivfsoverlay"
    r"|-fopenmp-host-ir-file-path|-fembed-offload-object|-fprofile-(instrument-use-path|sample-use)"
    r"|-fsanitize-(system-)?(ignore|black)list"
)
REFUSED = re.compile(
    r"error: unknown argument:? '(.+?)'|error: invalid (?:integral )?value '.*' in '(.+)'"
    r"|Unknown command line argument '(.+?)'"
)
# What older releases call a standard.
DRAFTS = {"++17": "++1z", "++20": "++2a", "++23": "++2b", "++26": "++2c", "23": "2x"}

Option = list[str]


def cannot_test(why: str) -> NoReturn:
    print(why, file=sys.stderr)
    sys.exit(CANNOT_TEST)


def own_copy(path: str) -> str:
    """The job's file that stands for one of the reporter's, or nothing. GitHub makes people add `.txt`."""
    name = PureWindowsPath(path).name
    files = [file for file in Path().rglob("*") if file.name in (name, f"{name}.txt") and file.is_file()]
    return f"./{min(files)}" if files else ""


def read_script(script: Path) -> tuple[str, list[str]]:
    """The source, and the words between the program and it."""
    for line in script.read_text(errors="replace").replace("\\\n", " ").splitlines():
        try:
            words = [] if line.lstrip().startswith("#") else shlex.split(line.replace("\\$", "$"))
        except ValueError:
            continue
        if len(words) > 2 and words[1] in MODES:
            # Clang puts the source last, but a script may have been edited.
            source = next((word for word in reversed(words[2:]) if own_copy(word)), "")
            if not source or words[words.index(source) - 1] == "-main-file-name" and words[-1] != source:
                cannot_test(f"{script} compiles {words[-1]}, which the job lacks; add it with --file, or to `files`")
            del words[len(words) - 1 - words[::-1].index(source)]
            return own_copy(source), words[1:]
    cannot_test(f"{script} has no `clang -cc1` command; give the script that clang wrote when it crashed")


def grouped(words: list[str]) -> list[Option]:
    """Each option with its values."""
    options: list[Option] = []
    for word in words:
        is_awaited = bool(options) and options[-1] in (["-mllvm"], ["-target-feature"], ["-aux-target-feature"], ["-o"])
        if is_awaited or options and not word.startswith("-"):
            options[-1].append(word)
        else:
            options.append([word])
    return options


def on_this_machine(option: Option) -> Option:
    """Nothing, if it names a file that only the reporter has."""
    name, _, path = option[0].partition("=") if len(option) == 1 else (option[0], "", option[-1])
    if NEVER_KEPT.fullmatch(name):
        return []
    is_path = READS_A_FILE.fullmatch(name) or re.match(r"/|[A-Z]:[\\/]", path) and not name.startswith("-D")
    # Clang finds OpenCL's headers among its own.
    if not is_path or os.path.exists(path) or path.startswith("opencl-c"):
        return option
    copy = own_copy(path)
    return [*option[:-1], option[-1].removesuffix(path) + copy] if copy else []


def refused_by_clang(options: list[Option]) -> list[Option]:
    command = [str(CLANG), *(word for option in options for word in option), "-o", os.devnull, os.devnull]
    said = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stderr
    names = {"".join(groups) for groups in REFUSED.findall(re.sub(r"\x1b\[[\d;]*m", "", said))}
    return [
        option
        for option in options
        if names & {option[0], " ".join(option)} or option[0] == "-mllvm" and option[-1] in names
    ]


def for_this_release(options: list[Option]) -> list[Option]:
    options, left_out = list(options), []
    # Without its language or its standard the source would mean something else, so clang is left to refuse those.
    while refused := [option for option in refused_by_clang(options) if option[0] != "-x"]:
        before = list(options)
        for option in refused:
            standard = re.fullmatch(r"(-std=(?:c|gnu))(.+)", option[0])
            if standard and standard[2] in DRAFTS:
                options[options.index(option)] = [standard[1] + DRAFTS[standard[2]]]
            elif not standard:
                options.remove(option)
                left_out += option
        if options == before:
            break
    if left_out:
        print(f"warning: this clang runs without {shlex.join(left_out)}", file=sys.stderr, flush=True)
    return options


def main(repro: str, *flags: str) -> NoReturn:
    if not CLANG.exists():
        cannot_test("this release of LLVM comes without clang; name another")
    source, words = (repro, []) if flags and flags[0] in MODES else read_script(Path(repro))
    words += flags
    if words[0] == "-cc1":
        words.append("-Wno-unknown-warning-option")
    options = for_this_release([kept for option in grouped(words) if (kept := on_this_machine(option))])
    words = [word for option in options for word in option]
    # With `-o`, a reproducer that does not crash prints no code, whose changes would be taken for the bug.
    os.execvp("sh", ["sh", str(Path(__file__).with_name("llvm_generate.sh")), "clang", *words, "-o", "output", source])


if __name__ == "__main__":
    main(*sys.argv[1:])
