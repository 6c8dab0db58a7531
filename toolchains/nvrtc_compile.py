"""Compiles a kernel with the NVRTC under a prefix, and writes its PTX to kernel.ptx.

The PTX is printed only for a check that searches the output, since it changes with every release.

usage: nvrtc_compile.py PREFIX KERNEL [OPTION...]
"""

import ctypes
import os
import sys
from pathlib import Path

CANNOT_TEST = 125


def load(prefix: Path) -> ctypes.CDLL:
    library = min(prefix.rglob("libnvrtc.so*"), default=None)
    if library is None:
        print("this release has no libnvrtc", file=sys.stderr)
        sys.exit(CANNOT_TEST)
    # NVRTC asks for this one by its bare name, which works only if it is loaded already.
    for builtins in library.parent.glob("libnvrtc-builtins.so*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(library))


def fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    """Reads a result through NVRTC's pair of calls for its size and its bytes."""
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    nvrtc[f"nvrtcGet{what}"](program, buffer)
    return buffer.value


def main(prefix: str, kernel: str, *flags: str) -> int:
    nvrtc = load(Path(prefix))
    nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p
    source = Path(kernel).read_bytes().removeprefix(b"\xef\xbb\xbf")
    options = [option.encode() for option in (*flags, f"-I{Path(kernel).parent}")]

    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, kernel.encode(), 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    log = fetch(nvrtc, program, "ProgramLog")
    sys.stderr.buffer.write(log)
    if status == 0:
        ptx = fetch(nvrtc, program, "PTX")
        Path("kernel.ptx").write_bytes(ptx)
        if {"fails_with", "passes_with", "metric"} & set(os.environ.get("JOB_HAS", "").split()):
            sys.stdout.buffer.write(b"---- generated code ----\n" + ptx)
        return 0
    if not log.strip():
        sys.stderr.buffer.write(nvrtc.nvrtcGetErrorString(status) + b"\n")
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
