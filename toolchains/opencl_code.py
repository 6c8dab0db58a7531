"""Prints the LLVM IR of the work-group functions that PoCL has left in its cache.

usage: opencl_code.py PREFIX CACHE
"""

import ctypes
import sys
from pathlib import Path


def main(prefix: str, cache: str) -> None:
    # PoCL comes without llvm-dis, so its own LLVM reads the bitcode.
    llvm = ctypes.CDLL(str(min(Path(prefix, "lib").glob("libLLVM*.so*"), default="libLLVM.so")))
    llvm.LLVMPrintModuleToString.restype = ctypes.c_char_p
    for file in sorted(Path(cache).rglob("parallel.bc"), key=lambda file: file.parts[-3:]):
        contents, module, error = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_char_p()
        if llvm.LLVMCreateMemoryBufferWithContentsOfFile(bytes(file), ctypes.byref(contents), ctypes.byref(error)):
            sys.exit(f"cannot read {file}")
        if llvm.LLVMParseBitcode2(contents, ctypes.byref(module)):
            sys.exit(f"cannot parse {file}")
        lines = llvm.LLVMPrintModuleToString(module).decode(errors="replace").splitlines()
        print(*(line for line in lines if not line.startswith(("!", ";", "source_filename", "attributes "))), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
