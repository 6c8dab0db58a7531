"""Reads the RUN lines of a lit test into shell commands."""

import os
import platform
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CLANG = {
    "%clang_cc1": 'clang -cc1 -internal-isystem "$(clang -print-resource-dir)/include" -nostdsysteminc',
    "%clang_cpp": "clang --driver-mode=cpp",
    "%clang_cl": "clang --driver-mode=cl",
    "%clangxx": "clang --driver-mode=g++",
    "%clang": "clang",
}
LLVM_TOOL = (
    r"llc|lli|opt|clang(?:\+\+|-[a-z][a-z-]*[a-z])?|llvm-[a-z-]*[a-z]|(?:ld\.)?lld|FileCheck|split-file|not|count"
)
# A tool where a reporter keeps it, as `build/bin/llc` or `opt-18`.
REPORTERS_TOOL = re.compile(
    rf"((?:^|[|&;])\s*(?:not\s+(?:--crash\s+)?)*)(?:[\w.~$/{{}}+-]*/)?({LLVM_TOOL})(?:-\d+)?(?=\s|$)"
)
# A branch with no other inside it.
BRANCH = r"%\{((?:(?!%if |%\}).)*)%\}"
CONDITIONAL = re.compile(rf"%if ((?:(?!%\{{).)+){BRANCH}(?:\s*%else\s*{BRANCH}|(?!\s*%else))")
# Stands for `%%` until the other substitutions are done.
PERCENT = "\0"


class RunLine(NamedTuple):
    number: int
    command: str

    def programs(self) -> list[str]:
        """The first word of each of its commands, and of those that `not` or `env` runs."""
        # What is quoted may hold anything, and is no bare name.
        bare = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\s#.*""", "/", self.command)
        programs = []
        for command in re.split(r"\|&?|&&|;", bare):
            for word in re.sub(r"\s(?:-u|--unset)\s+\w+|\b\w+=\S*|--crash|[()]", " ", command).split():
                programs += [word] if re.match(r"[%A-Za-z]", word) else []
                if word not in ("not", "env", "if", "then", "else", "do"):
                    break
        return programs


def directives(text: str) -> Iterator[tuple[int, str, str]]:
    """Each one's line number, keyword and text, with the lines that continue it."""
    start, pending = 0, ""
    for number, line in enumerate(text.split("\n"), 1):
        if re.search(r"\bEND\.\s*$", line):
            break
        if found := re.search(r"\b(RUN|DEFINE|REDEFINE):(.*)", line):
            start = start or number
            pending += with_line_numbers(found[2].rstrip(), number)
            if pending.endswith("\\"):
                pending = pending[:-1]
            else:
                yield start, found[1], pending.strip()
                start, pending = 0, ""
    if start:
        raise ValueError(f"line {start} ends in a backslash, and no RUN line continues it")


def with_line_numbers(text: str, number: int) -> str:
    return re.sub(r"%\(line *([+-] *\d+)?\)", lambda found: str(number + int((found[1] or "0").replace(" ", ""))), text)


def has_feature(name: str) -> bool:
    """Nothing from outside LLVM, such as ptxas, counts as present."""
    if name == "asserts":
        return os.environ.get("LLVM_ENABLE_ASSERTIONS") == "ON"
    return name in ("true", "shell", "system-linux") or name.endswith("-registered-target")


def holds(condition: str) -> bool:
    bits = re.sub(r"(?:\{\{.*?\}\}|[\w+=.-])+", lambda name: "01"[has_feature(name[0])], condition).replace(" ", "")
    rules = [(r"\(([01])\)", r"\1"), ("!0", "1"), ("!1", "0"), ("1&&1", "1"), ("[01]&&[01]", "0")]
    rules += [(r"(?<![&!])0\|\|0(?!&)", "0"), (r"(?<![&!])[01]\|\|[01](?!&)", "1")]
    while bits not in ("0", "1"):
        rule = next((rule for rule in rules if re.search(rule[0], bits)), None)
        if rule is None:
            raise ValueError(f"`{condition.strip()}` is not a condition")
        bits = re.sub(*rule, bits, count=1)
    return bits == "1"


def substitute(command: str, values: dict[str, str]) -> str:
    command = command.replace("%%", PERCENT)
    # A name that merely starts like one of clang's, as `%clang_tsan`, is another suite's.
    names = (re.escape(name) + (r"\b" if name in CLANG else "") for name in sorted(values, key=len, reverse=True))
    command = re.sub("|".join(names), lambda name: values[name[0]], command)
    while found := CONDITIONAL.search(command):
        command = command[: found.start()] + (found[2] if holds(found[1]) else found[3] or "") + command[found.end() :]
    if "%if " in command:
        raise ValueError("an `%if` lacks its `%{` or its `%}`")
    return REPORTERS_TOOL.sub(r"\1\2", command.replace(PERCENT, "%").strip())


def read(test: Path, temporary: Path) -> list[RunLine]:
    """`temporary` is a folder for `%t`. Raises ValueError for lines that lit would refuse."""
    source = test.absolute()
    paths = {"s": source, "S": source.parent, "p": source.parent, "t": temporary / "test.tmp", "T": temporary}
    values = {f"%{slash}{key}": shlex.quote(str(path)) for key, path in paths.items() for slash in ("", "/")}
    values |= CLANG | {"%basename_t": "test", "%{pathsep}": ":", "%python": sys.executable}
    values["%itanium_abi_triple"] = f"{platform.machine()}-unknown-linux-gnu"
    lines: list[RunLine] = []
    defined: dict[str, str] = {}
    for number, keyword, text in directives(test.read_text(errors="replace")):
        if keyword == "RUN":
            # A definition may use those before it.
            for name, value in reversed(defined.items()):
                text = text.replace(name, value)
            if command := substitute(text, values):
                lines.append(RunLine(number, command))
        elif definition := re.fullmatch(r"(%\{[\w:-]+\})\s*=\s*(.*)", text):
            defined[definition[1]] = definition[2]
    return lines
