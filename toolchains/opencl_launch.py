"""Builds an OpenCL kernel with the runtime under a prefix, launches it, and checks its buffers.

usage: opencl_launch.py compile|run PREFIX KERNEL [BUILD OPTION...]

Comments of the form `// key: value` in the kernel's file say how; docs/toolchains.md lists them.
"""

import ctypes
import keyword
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

CANNOT_TEST = 125
DEFAULT_LENGTH = 1024
ALL_DEVICES = 0xFFFFFFFF
READ_WRITE_COPY = 1 | 1 << 5
BUILD_LOG = 0x1183
SCALARS: dict[str, Any] = {
    "char": ctypes.c_int8,
    "uchar": ctypes.c_uint8,
    "short": ctypes.c_int16,
    "ushort": ctypes.c_uint16,
    "int": ctypes.c_int32,
    "uint": ctypes.c_uint32,
    "long": ctypes.c_int64,
    "ulong": ctypes.c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}


def stop(message: str, status: int = 1) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


@dataclass
class Parameter:
    name: str
    scalar: Any
    lanes: int
    is_pointer: bool
    is_local: bool
    is_input: bool

    @staticmethod
    def parse(text: str) -> "Parameter":
        *words, name = re.findall(r"\w+", text)
        words = [word.lstrip("_") for word in words]
        types = [found for word in words if (found := re.fullmatch(f"({'|'.join(SCALARS)})(2|4|8|16)?", word))]
        if not types and "unsigned" not in words:
            stop(f"`{text.strip()}` cannot be passed: use numbers, vectors and pointers to them", CANNOT_TEST)
        scalar = ("u" if "unsigned" in words else "") + (types[0][1] if types else "int")
        lanes = int(types[0][2] or 1) if types else 1
        is_input = "const" in words or "constant" in words
        return Parameter(name, SCALARS[scalar], lanes, "*" in text, "local" in words, is_input)


class Launch:
    """What the comments of a kernel's file ask for."""

    def __init__(self, source: str) -> None:
        self.keys: dict[str, str] = dict(re.findall(r"//[ \t]*(\w+(?: \w+)?):[ \t]*(.*\S)", source))
        code = re.sub(r"//[^\n]*|/\*.*?\*/|__attribute__\s*\(\(.*?\)\)+", " ", source, flags=re.DOTALL)
        kernels = dict(re.findall(r"kernel\s+void\s+(\w+)\s*\(([^)]*)\)", code))
        self.kernel = self.keys.get("kernel", next(iter(kernels), ""))
        if self.kernel not in kernels or (len(kernels) > 1 and "kernel" not in self.keys):
            stop(f"say which kernel to launch with `// kernel: NAME`; the file has {list(kernels)}", CANNOT_TEST)
        texts = kernels[self.kernel].split(",")
        self.parameters = [Parameter.parse(text) for text in texts if text.strip() not in ("", "void")]

        self.names: dict[str, Any] = dict(vars(math))
        self.local = self.sizes("local")
        self.items = self.sizes("global") or self.local or [1]
        self.names.update(L=math.prod(self.local), G=math.prod(self.items))
        self.values: dict[str, list[Any]] = {}
        for parameter in sorted(self.parameters, key=lambda parameter: parameter.is_pointer):
            values = self.values[parameter.name] = self.value_of(parameter)
            # `in` is a natural name for a buffer, and a reserved word in Python.
            alias = parameter.name + "p" if keyword.iskeyword(parameter.name) else parameter.name
            self.names[alias] = values if parameter.is_pointer or parameter.lanes > 1 else values[0]

    def evaluate(self, key: str, count: int) -> list[Any]:
        """A key's Python expression: a whole list, or element `i` of `count`."""
        try:
            expression = compile(self.keys[key], key, "eval")
            first = eval(expression, {**self.names, "i": 0})
            if isinstance(first, (list, tuple, range)):
                return list(first)
            return [eval(expression, {**self.names, "i": i}) for i in range(count)]
        except (ArithmeticError, LookupError, NameError, SyntaxError, TypeError, ValueError) as error:
            stop(f"`// {key}: {self.keys[key]}` is not a usable Python expression: {error}", CANNOT_TEST)

    def sizes(self, key: str) -> list[int]:
        return self.evaluate(key, 1) if key in self.keys else []

    def value_of(self, parameter: Parameter) -> list[Any]:
        length = max(DEFAULT_LENGTH, self.names["G"]) * parameter.lanes
        if not parameter.is_pointer and parameter.name not in self.keys:
            stop(f"give the kernel's parameter a value with `// {parameter.name}: VALUE`", CANNOT_TEST)
        if parameter.name in self.keys:
            return self.evaluate(parameter.name, length if parameter.is_pointer else parameter.lanes)
        return [(i * 37 + 11) % 101 if parameter.is_input else 0 for i in range(length)]

    def check(self, results: dict[str, list[Any]]) -> None:
        """Compares the buffers that have an `expect`. With none, prints them for the ends to be compared."""
        if "expect" in self.keys and results:
            self.keys[f"expect {next(iter(results))}"] = self.keys["expect"]
        expected = [name for name in results if f"expect {name}" in self.keys]
        rtol, atol = (self.evaluate(key, 1)[0] if key in self.keys else 0 for key in ("rtol", "atol"))
        for name in expected:
            rights = self.evaluate(f"expect {name}", min(self.names["G"], len(results[name])))
            scalar = next(parameter.scalar for parameter in self.parameters if parameter.name == name)
            for at, (got, right) in enumerate(zip(results[name], (scalar(right).value for right in rights))):
                both_nan = math.isnan(got) and math.isnan(right)
                if not (got == right or both_nan or abs(got - right) <= atol + rtol * abs(right)):
                    stop(f"wrong result: {name}[{at}] is {got}, expected {right}")
            print(f"{name}: all {len(rights)} values are right")
        for name, values in results.items() if not expected else ():
            print("\n".join(f"{name}[{at}] = {value}" for at, value in enumerate(values)))


class Device:
    def __init__(self, prefix: str) -> None:
        self.api = ctypes.CDLL(str(Path(prefix, "lib", "libOpenCL.so.1")))
        platform, self.id = ctypes.c_void_p(), ctypes.c_void_p()
        if self.api.clGetPlatformIDs(1, ctypes.byref(platform), None) or self.api.clGetDeviceIDs(
            platform, ctypes.c_uint64(ALL_DEVICES), 1, ctypes.byref(self.id), None
        ):
            stop("this runtime offers no OpenCL device", CANNOT_TEST)
        self.context = self.create("Context", None, 1, ctypes.byref(self.id), None, None)

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.api[f"cl{name}"](*arguments):
            stop(f"cl{name} failed with status {status}")

    def create(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        function, status = self.api[f"clCreate{name}"], ctypes.c_int()
        function.restype = ctypes.c_void_p
        made = function(*arguments, ctypes.byref(status))
        if status.value:
            stop(f"clCreate{name} failed with status {status.value}")
        return ctypes.c_void_p(made)

    def build(self, source: str, options: str) -> ctypes.c_void_p:
        text = ctypes.c_char_p(source.encode())
        program = self.create("ProgramWithSource", self.context, 1, ctypes.byref(text), None)
        if status := self.api.clBuildProgram(program, 1, ctypes.byref(self.id), options.encode(), None, None):
            log = ctypes.create_string_buffer(1 << 20)
            self.api.clGetProgramBuildInfo(program, self.id, BUILD_LOG, ctypes.c_size_t(len(log)), log, None)
            stop(log.value.decode(errors="replace").strip() or f"clBuildProgram failed with status {status}")
        return program

    def launch(self, program: ctypes.c_void_p, launch: Launch) -> dict[str, list[Any]]:
        """Returns the buffers that the kernel could write to."""
        queue = self.create("CommandQueue", self.context, self.id, ctypes.c_uint64(0))
        kernel = self.create("Kernel", program, launch.kernel.encode())
        outputs = {}
        for at, parameter in enumerate(launch.parameters):
            values = launch.values[parameter.name]
            data = (parameter.scalar * len(values))(*values)
            size = ctypes.c_size_t(ctypes.sizeof(data))
            if not parameter.is_pointer or parameter.is_local:
                self.call("SetKernelArg", kernel, at, size, None if parameter.is_local else data)
                continue
            buffer = self.create("Buffer", self.context, ctypes.c_uint64(READ_WRITE_COPY), size, data)
            self.call("SetKernelArg", kernel, at, ctypes.c_size_t(ctypes.sizeof(buffer)), ctypes.byref(buffer))
            if not parameter.is_input:
                outputs[parameter.name] = (buffer, size, data)
        sizes = ctypes.c_size_t * len(launch.items)
        local = sizes(*launch.local) if launch.local else None
        self.call(
            "EnqueueNDRangeKernel", queue, kernel, len(launch.items), None, sizes(*launch.items), local, 0, None, None
        )
        for buffer, size, data in outputs.values():
            self.call("EnqueueReadBuffer", queue, buffer, 1, ctypes.c_size_t(0), size, data, 0, None, None)
        self.call("Finish", queue)
        return {name: list(data) for name, (_, _, data) in outputs.items()}


def main(phase: str, prefix: str, kernel: str, *flags: str) -> None:
    source = Path(kernel).read_text(encoding="utf-8-sig", errors="replace")
    launch = Launch(source)
    device = Device(prefix)
    program = device.build(source, " ".join(flags))
    if phase == "run":
        launch.check(device.launch(program, launch))


if __name__ == "__main__":
    main(*sys.argv[1:])
