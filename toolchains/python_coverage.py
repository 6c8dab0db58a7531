"""Records the lines of $PACKAGE that are executed, other than by an import.

A run for coverage has this file as its `sitecustomize`. Each line is written when it is first reached, as a record of
an LCOV tracefile, so a crash or a hang loses none.
"""

import os
import sys
import threading
from importlib import metadata
from types import FrameType
from typing import Any

PACKAGE = metadata.distribution(os.environ["PACKAGE"])
OWN_FILES = {str(PACKAGE.locate_file(file)): str(file) for file in PACKAGE.files or []}
TRACEFILE = os.open(os.path.join(os.environ["COVERAGE_DATA"], "lines.info"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
seen: "set[tuple[str, int]]" = set()


def is_importing(frame: "FrameType | None") -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def trace_lines(frame: FrameType, event: str, _argument: object) -> Any:
    place = (frame.f_code.co_filename, frame.f_lineno)
    if event == "line" and place not in seen:
        seen.add(place)
        os.write(TRACEFILE, f"SF:{OWN_FILES[place[0]]}\nDA:{place[1]},1\nend_of_record\n".encode())
    return trace_lines


def trace_calls(frame: FrameType, _event: str, _argument: object) -> Any:
    return trace_lines if frame.f_code.co_filename in OWN_FILES and not is_importing(frame) else None


threading.settrace(trace_calls)
sys.settrace(trace_calls)
