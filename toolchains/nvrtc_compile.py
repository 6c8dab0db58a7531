"""Compiles a kernel with the NVRTC under a prefix, and writes its PTX to kernel.ptx.

The PTX is printed only for a check that searches the output, since it changes with every release. For a kernel that
is to be launched, the code goes to $CODE too.

usage: nvrtc_compile.py PREFIX KERNEL [OPTION...]
"""

import ctypes
import os
import re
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
    return buffer.raw[: size.value]


def target_of_gpu(nvrtc: ctypes.CDLL, flags: "tuple[str, ...]") -> "list[str]":
    """The option that compiles for the GPU itself. A driver takes that code from newer releases than it takes PTX."""
    count = ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    known = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(known)
    gpu = os.environ.get("GPU_ARCH", "")
    is_given = any(flag.startswith(("-arch", "--gpu-architecture")) for flag in flags)
    return [f"-arch={gpu}"] if not is_given and gpu in (f"sm_{number}" for number in known) else []


def code_to_launch(cubin: bytes, ptx: bytes) -> bytes:
    """A cubin runs only on the GPUs of its own generation, from its own on. For any other, the driver compiles the PTX."""
    target, gpu = (re.findall(r"sm_(\d+)", text) for text in (ptx.decode(errors="replace"), os.environ["GPU_ARCH"]))
    fits = cubin and target and gpu and target[0][:-1] == gpu[0][:-1] and target[0] <= gpu[0]
    return cubin if fits else ptx


def main(prefix: str, kernel: str, *flags: str) -> int:
    nvrtc = load(Path(prefix))
    nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p
    source = Path(kernel).read_bytes().removeprefix(b"\xef\xbb\xbf")
    is_launched = bool(os.environ.get("LAUNCHED"))
    if is_launched:
        flags = (*target_of_gpu(nvrtc, flags), *flags)
    options = [option.encode() for option in (*flags, f"-I{Path(kernel).parent}")]

    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, kernel.encode(), 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    log = fetch(nvrtc, program, "ProgramLog").rstrip(b"\0")
    sys.stderr.buffer.write(log)
    if status == 0:
        ptx = fetch(nvrtc, program, "PTX").rstrip(b"\0")
        Path("kernel.ptx").write_bytes(ptx)
        if is_launched:
            Path(os.environ["CODE"]).write_bytes(code_to_launch(fetch(nvrtc, program, "CUBIN"), ptx))
        if {"fails_with", "passes_with", "metric"} & set(os.environ.get("JOB_HAS", "").split()):
            sys.stdout.buffer.write(b"---- generated code ----\n" + ptx)
        return 0
    if not log.strip():
        sys.stderr.buffer.write(nvrtc.nvrtcGetErrorString(status) + b"\n")
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
