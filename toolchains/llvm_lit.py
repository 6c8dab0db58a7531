"""Runs a lit test's RUN lines on the LLVM under $PREFIX.

usage: llvm_lit.py TEST
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple, NoReturn

import llvm_run_lines
from llvm_run_lines import LLVM_TOOL, RunLine

CANNOT_TEST = 125
FAILED_CHECK = 99
BROKEN_PIPE = 141
HELPERS = Path(__file__).parent
PREFIX = Path(os.environ["PREFIX"])
# conda-forge keeps FileCheck, not, count and split-file in the second.
TOOLS = f"{PREFIX}/bin:{PREFIX}/libexec/llvm"
JOB_HAS = set(os.environ.get("JOB_HAS", "").split())
HAS_OWN_CHECK = bool(JOB_HAS & {"fails_with", "passes_with", "metric"})

# With a trap, bash tells of a crash without the process ids that would make each run's output new.
SCRIPT = """
set -o pipefail
trap : ABRT BUS FPE ILL SEGV TRAP
FileCheck() { sh "$HELPERS/llvm_filecheck.sh" "$FILECHECK" "$@"; }
not() { if [ "$1" = FileCheck ]; then ! "$@"; else command not "$@"; fi; }
"""
STEP = """
export RECORDS={records}
{command}
echo "$? ${{PIPESTATUS[*]}}" > "$RECORDS/statuses"
grep -Eqx '0 .*|{excused}( 0| {excused})*' "$RECORDS/statuses" || exit
"""


class Ran(NamedTuple):
    line: RunLine
    records: Path

    def statuses(self) -> list[int]:
        """Those of its last pipeline, if it failed. Nothing, too, if the test ended before it."""
        file = self.records / "statuses"
        status, *pipeline = map(int, file.read_text().split()) if file.exists() else [0]
        return [*pipeline, status] if status else []

    def kept(self, kind: str) -> list[Path]:
        return sorted(self.records.glob(f"*.{kind}"))


def cannot_test(why: str) -> NoReturn:
    print(why, file=sys.stderr)
    sys.exit(CANNOT_TEST)


def text_of(file: Path) -> str:
    return file.read_text(errors="replace")


def require(program: str) -> None:
    if re.fullmatch(LLVM_TOOL, program):
        # The system's own would be the same for every revision.
        if not shutil.which(program, path=TOOLS):
            cannot_test(f"this release of LLVM comes without {program}, which a RUN line needs")
    elif "/" not in program:
        look = ["bash", "-c", 'type -- "$0"', program]
        if subprocess.run(look, capture_output=True, check=False).returncode:
            cannot_test(f"a RUN line needs {program}, which is missing here; take that line out, or give flags")


def require_syntax(line: RunLine) -> None:
    if subprocess.run(["bash", "-nc", "--", line.command], capture_output=True, check=False).returncode:
        cannot_test(f"RUN line {line.number} is not a shell command: {line.command}")


def run(lines: list[RunLine], scratch: Path) -> tuple[list[Ran], int]:
    """Goes on after a failed check, which would hide a crash in a later line. Also gives the shell's exit status."""
    script, results = SCRIPT, []
    for line in lines:
        records = Path(tempfile.mkdtemp(dir=scratch))
        script += STEP.format(records=shlex.quote(str(records)), command=line.command, excused=FAILED_CHECK)
        results.append(Ran(line, records))
    (scratch / "run-lines").write_text(script)
    shell = subprocess.run(["bash", scratch / "run-lines"], check=False)
    return results, shell.returncode


def report_failed_tool(results: list[Ran]) -> int:
    for ran in results:
        failures = [status for status in ran.statuses() if status not in (0, FAILED_CHECK)]
        if not failures:
            continue
        # Its own words went to FileCheck. After `not`, any but a crash's are what the test expects.
        if re.search(r"2>&1|\|&", ran.line.command):
            for said in map(text_of, ran.kept("input")):
                sys.stderr.write(said if "not" not in ran.line.programs() or "Stack dump:" in said else "")
        status = min(failures, key=lambda status: status == BROKEN_PIPE)
        print(f"RUN line {ran.line.number} failed with exit status {status}", file=sys.stderr)
        return status
    return 0


def complaints(results: list[Ran]) -> str:
    """FileCheck's, without its dump of the input, where any word of the code could pass for an error."""
    said = (text_of(file) for ran in results if FAILED_CHECK in ran.statuses() for file in ran.kept("said"))
    return "".join(re.split(r"(?m)^\n?(?:Input file: |Full input was:)", text)[0] for text in said)


def show_code(results: list[Ran], temporary: Path) -> None:
    """For the job's own check. It is what FileCheck was given, or else what the test left in `%t`."""
    files = [file for ran in results for file in ran.kept("input")] or sorted(temporary.glob("*"))
    texts = [text for text in map(text_of, filter(Path.is_file, files)) if "\0" not in text]
    print("---- generated code ----", *dict.fromkeys(texts), sep="\n")


def limited_tools(scratch: Path) -> Path:
    """A folder whose compilers run only the passes that a search of them asks for. Without a search it is empty."""
    folder = scratch / "bin"
    folder.mkdir()
    if os.environ.get("PASS_LIMIT") or os.environ.get("WITHOUT_PASS"):
        for tool in ("llc", "opt", "clang", "clang++"):
            (folder / tool).write_text(f'#!/bin/sh\nexec sh "$HELPERS/llvm_tool.sh" {tool} "$@"\n')
            (folder / tool).chmod(0o755)
    return folder


def main(test: str) -> int:
    scratch = Path(tempfile.mkdtemp())
    temporary = Path("Output").absolute()
    try:
        lines = llvm_run_lines.read(Path(test), temporary)
    except ValueError as error:
        cannot_test(f"cannot read the RUN lines of {test}: {error}")
    programs = [program for line in lines for program in line.programs()]
    if not any(re.fullmatch(LLVM_TOOL, program) for program in programs):
        # They are another project's, and the file is a source like any other.
        os.execvp("sh", ["sh", str(HELPERS / "llvm_compile.sh")])

    if os.environ.get("PRINT_COMMAND"):
        print(shlex.join(["llvm-lit", "-v", test]))
        return 0
    os.environ["PATH"] = f"{limited_tools(scratch)}:{TOOLS}:{os.environ['PATH']}"
    for line in lines:
        require_syntax(line)
    for program in dict.fromkeys(programs):
        require(program)
    os.environ["FILECHECK"] = shutil.which("FileCheck", path=TOOLS) or "FileCheck"
    os.environ["CLANG_NO_DEFAULT_CONFIG"] = "1"
    os.environ["CCC_OVERRIDE_OPTIONS"] = "#^-fno-crash-diagnostics"
    temporary.mkdir(exist_ok=True)
    results, shell_status = run(lines, scratch)
    if status := report_failed_tool(results) or shell_status:
        return status

    said = complaints(results)
    if HAS_OWN_CHECK:
        # It takes the place of the CHECK lines, which must not be quoted where it would find them.
        if "fails_with" in JOB_HAS:
            sys.stderr.writelines(re.findall(r"(?m)^\S+ error: .*\n", said))
        show_code(results, temporary)
        return 0
    for ran in results:
        sys.stdout.writelines(text_of(file.with_suffix(".input")) for file in ran.kept("unchecked"))
    sys.stderr.write(said)
    return 1 if any(ran.statuses() for ran in results) else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
