"""How to launch a kernel and check its results, from comments of the form `// key: value` in its file.

docs/kernels.md lists the keys.
"""

from __future__ import annotations

import keyword
import math
import re
from typing import Any

from kernel_parameters import CANNOT_TEST, Parameter, stop

DEFAULT_LENGTH = 1024
TIMED_LAUNCHES = 11


class Launch:
    def __init__(self, source: str, kernels: dict[str, list[Parameter]], comment: str = "//") -> None:
        self.comment = comment
        self.keys: dict[str, str] = dict(re.findall(rf"{comment}[ \t]*(\w+(?: \w+)?):[ \t]*(.*\S)", source))
        self.kernel = self.keys.get("kernel", next(iter(kernels), ""))
        if self.kernel not in kernels or (len(kernels) > 1 and "kernel" not in self.keys):
            stop(f"say which kernel to launch with `{comment} kernel: NAME`; the file has {list(kernels)}", CANNOT_TEST)
        self.parameters = [self.with_type(parameter) for parameter in kernels[self.kernel]]
        self.timed_launches = TIMED_LAUNCHES if self.keys.get("time") == "true" else 0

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

    def with_type(self, parameter: Parameter) -> Parameter:
        name = parameter.name
        if f"type {name}" in self.keys:
            parameter = Parameter.of_type(name, self.keys[f"type {name}"])
        if not parameter.letter:
            stop(
                f"the type of `{name}` is not known; give it as `{self.comment} type {name}: const float *`. "
                "Numbers, vectors and pointers to them can be passed",
                CANNOT_TEST,
            )
        return parameter

    def evaluate(self, key: str, count: int) -> list[Any]:
        """A key's Python expression: a whole list, or element `i` of `count`."""
        try:
            expression = compile(self.keys[key], key, "eval")
            first = eval(expression, {**self.names, "i": 0})
            if isinstance(first, (list, tuple, range)):
                return list(first)
            return [eval(expression, {**self.names, "i": i}) for i in range(count)]
        except (ArithmeticError, LookupError, NameError, SyntaxError, TypeError, ValueError) as error:
            stop(f"`{self.comment} {key}: {self.keys[key]}` is not a usable Python expression: {error}", CANNOT_TEST)

    def sizes(self, key: str) -> list[int]:
        sizes = self.evaluate(key, 1) if key in self.keys else []
        if len(sizes) > 3 or not all(isinstance(size, int) and 0 < size < 1 << 32 for size in sizes):
            stop(f"`{self.comment} {key}` takes up to three whole numbers above 0, and has {sizes}", CANNOT_TEST)
        return sizes

    def value_of(self, parameter: Parameter) -> list[Any]:
        length = max(DEFAULT_LENGTH, self.names["G"]) * parameter.lanes
        if not parameter.is_pointer and parameter.name not in self.keys:
            stop(f"give the kernel's parameter a value with `{self.comment} {parameter.name}: VALUE`", CANNOT_TEST)
        if parameter.name in self.keys:
            return self.evaluate(parameter.name, length if parameter.is_pointer else parameter.lanes)
        return [(i * 37 + 11) % 101 if parameter.is_input else 0 for i in range(length)]

    def stored(self, parameter: Parameter, key: str, values: list[Any]) -> list[Any]:
        try:
            return [parameter.stored(value) for value in values]
        except (ArithmeticError, TypeError, ValueError) as error:
            stop(f"`{self.comment} {key}: {self.keys[key]}` does not suit its type: {error}", CANNOT_TEST)

    def bytes_of(self, parameter: Parameter) -> bytes:
        return parameter.pack(self.stored(parameter, parameter.name, self.values[parameter.name]))

    def check(self, buffers: dict[str, bytes]) -> None:
        """Compares the buffers that have an `expect`. With none, prints them for the ends to be compared."""
        outputs = [parameter for parameter in self.parameters if parameter.name in buffers and not parameter.is_input]
        if "expect" in self.keys and outputs:
            self.keys[f"expect {outputs[0].name}"] = self.keys["expect"]
        expected = [one for one in self.parameters if one.name in buffers and f"expect {one.name}" in self.keys]
        if not expected and "expect" in self.keys:
            stop(f"the kernel writes to no buffer; name the one to check, as `{self.comment} expect NAME`", CANNOT_TEST)
        rtol, atol = (self.evaluate(key, 1)[0] if key in self.keys else 0 for key in ("rtol", "atol"))
        for parameter in expected:
            name, key, results = parameter.name, f"expect {parameter.name}", parameter.unpack(buffers[parameter.name])
            rights = self.stored(parameter, key, self.evaluate(key, min(self.names["G"], len(results))))
            for at, (got, right) in enumerate(zip(results, rights)):
                both_nan = math.isnan(got) and math.isnan(right)
                if not (got == right or both_nan or abs(got - right) <= atol + rtol * abs(right)):
                    stop(f"wrong result: {name}[{at}] is {got}, expected {right}")
            print(f"{name}: all {len(rights)} values are right")
        # A timed kernel's buffers are often far longer than a run may print.
        for parameter in outputs if not expected and not self.timed_launches else ():
            results = parameter.unpack(buffers[parameter.name])
            print("\n".join(f"{parameter.name}[{at}] = {value}" for at, value in enumerate(results)))
