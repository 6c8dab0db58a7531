"""Launches compiled code on the run's NVIDIA or AMD GPU as the comments of its source say, and checks its buffers.

usage: gpu_launch.py SOURCE CODE
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from kernel_accesses import kernels_in_ir, kernels_in_ptx
from kernel_parameters import CANNOT_TEST, kernels_in_source, stop
from launch_comments import Launch

NO_RUNTIME = 69
LARGEST_DEFAULT_BLOCK = 256


def read_launch(file: Path) -> Launch:
    source = file.read_text(encoding="utf-8-sig", errors="replace")
    if file.suffix in (".ll", ".llvm"):
        return Launch(source, kernels_in_ir(source), ";")
    return Launch(source, kernels_in_ptx(source) if file.suffix == ".ptx" else kernels_in_source(source))


def symbol(kernel: str, code: bytes) -> str:
    """The kernel's name in the code, where C++ has mangled it. Longer names are those of its parameters."""
    mangled = re.findall(rf"_Z(?:N\d\w*?)?L?{len(kernel)}{re.escape(kernel)}\w+".encode(), code)
    return str(min(mangled, key=len).decode()) if mangled else kernel


def grid_and_block(launch: Launch) -> tuple[list[int], list[int]]:
    """`global` counts work-items, as in OpenCL, and a driver takes the number of blocks."""
    items = [*launch.items, 1, 1][:3]
    widest = max(size for size in range(1, LARGEST_DEFAULT_BLOCK + 1) if items[0] % size == 0)
    block = [*(launch.local or [widest]), 1, 1][:3]
    if any(size % step for size, step in zip(items, block)):
        stop(f"`global` is {launch.items}, which is not a multiple of `local`, {launch.local}", CANNOT_TEST)
    return [size // step for size, step in zip(items, block)], block


def main(source: str, code: str) -> None:
    launch, folder = read_launch(Path(source)), Path(tempfile.mkdtemp())
    files = [(parameter, folder / str(at)) for at, parameter in enumerate(launch.parameters)]
    for parameter, file in files:
        file.write_bytes(launch.bytes_of(parameter))
    grid, block = grid_and_block(launch)
    request = {
        "code": code,
        "kernel": symbol(launch.kernel, Path(code).read_bytes()),
        "grid": grid,
        "block": block,
        "shared_bytes": sum(launch.sizes("shared bytes")),
        "timed_launches": launch.timed_launches,
        "arguments": [{"file": str(file), "is_buffer": parameter.is_pointer} for parameter, file in files],
    }
    (folder / "launch.json").write_text(json.dumps(request))
    status = subprocess.call([os.environ["BISECTRIX"], "launch-kernel", str(folder / "launch.json")])
    if status == NO_RUNTIME:
        stop("launching a kernel needs the GPU's runtime on the worker; see `bisectrix doctor`", CANNOT_TEST)
    if status:
        # As a shell reports a signal.
        sys.exit(status if status > 0 else 128 - status)
    launch.check({parameter.name: file.read_bytes() for parameter, file in files if parameter.is_pointer})


if __name__ == "__main__":
    main(*sys.argv[1:])
