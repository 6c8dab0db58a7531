"""A kernel's parameters, and how to read them from OpenCL C, CUDA or HIP."""

from __future__ import annotations

import math
import re
import struct
import sys
from dataclasses import dataclass
from typing import Any, NoReturn

CANNOT_TEST = 125
# Each type's letter in Python's `struct`, and the names that C, OpenCL, CUDA, PTX and LLVM have for it.
TYPE_NAMES = {
    "b": "char int8_t i8 s8",
    "B": "uchar uint8_t bool u8 i1",
    "h": "short int16_t i16 s16",
    "H": "ushort uint16_t u16",
    "i": "int int32_t i32 s32",
    "I": "uint uint32_t u32",
    "q": "long longlong int64_t ptrdiff_t i64 s64",
    "Q": "ulong ulonglong uint64_t size_t u64",
    "e": "half Float16 f16",
    "f": "float f32",
    "d": "double f64",
}
LETTERS = {name: letter for letter, names in TYPE_NAMES.items() for name in names.split()}


def stop(message: str, status: int = 1) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


@dataclass
class Parameter:
    name: str
    # Empty if the code does not say what its numbers are.
    letter: str = ""
    lanes: int = 1
    is_pointer: bool = False
    is_local: bool = False
    is_input: bool = False

    @staticmethod
    def of_type(name: str, type_text: str) -> Parameter:
        words = [word.lstrip("_") for word in re.findall(r"\w+", type_text)]
        types = [found for word in words if (found := re.fullmatch(f"({'|'.join(LETTERS)})(2|4|8|16)?", word))]
        # In `long int` and `int long`, the other word decides.
        types.sort(key=lambda found: found[0] == "int")
        letter = LETTERS[types[0][1]] if types else "i" if "unsigned" in words else ""
        return Parameter(
            name,
            letter.upper() if "unsigned" in words else letter,
            lanes=int(types[0][2] or 1) if types else 1,
            is_pointer="*" in type_text,
            is_local="local" in words,
            is_input=bool(re.search(r"const(ant)?(__)?\b", type_text.split("*")[0])),
        )

    def stored(self, value: Any) -> Any:
        """The value after C has converted it to this type."""
        if self.letter in "efd":
            try:
                return struct.unpack("=" + self.letter, struct.pack("=" + self.letter, float(value)))[0]
            except OverflowError:
                return math.inf if value > 0 else -math.inf
        if value != int(value):
            raise ValueError(f"{self.name} holds whole numbers, and {value} is not one")
        size = struct.calcsize(self.letter)
        return struct.unpack("<" + self.letter, (int(value) % 256**size).to_bytes(size, "little"))[0]

    def pack(self, values: list[Any]) -> bytes:
        return struct.pack(f"={len(values)}{self.letter}", *values)

    def unpack(self, data: bytes) -> list[Any]:
        return [value for (value,) in struct.iter_unpack("=" + self.letter, data)]


def split_list(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "(<[{") - (character in ")>]}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def kernels_in_source(source: str) -> dict[str, list[Parameter]]:
    comments, attributes = (
        r"//[^\n]*|/\*.*?\*/",
        r"(?:__attribute__|__launch_bounds__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)",
    )
    # A file without CUDA's headers spells the keyword out.
    code = re.sub(r"__attribute__\s*\(\(\s*(?:global|__global__)\s*\)\)", " __global__ ", source)
    code = re.sub(f"{comments}|{attributes}", " ", code, flags=re.DOTALL)
    start = r"(?:kernel|__global__)\s+(?:\w+\s+)*?void|void\s+__global__"
    kernels = {}
    for name, parameters in re.findall(rf"(?:{start})\s+(\w+)\s*\(([^)]*)\)", code):
        texts = [re.sub(r"(\w+)\s*\[\w*\]", r"*\1", text) for text in split_list(parameters) if text != "void"]
        parts = [re.fullmatch(r"(.*?)(\w*)", text, re.DOTALL) for text in texts]
        kernels[name] = [Parameter.of_type(part[2], part[1]) for part in parts if part]
    return kernels
