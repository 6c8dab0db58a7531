"""Reads kernels' parameters from PTX and LLVM IR.

Neither says what a pointer points to, so each parameter is followed to the loads and stores that use it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from kernel_parameters import LETTERS, Parameter, split_list

IR_NAME = r'%(?:[-\w$.]+|"[^"]*")'


@dataclass
class Instruction:
    # The names that it gives an address derived from `sources`.
    results: list[str]
    sources: list[str]
    # For a load or a store: what its address is made of, and the type that it moves.
    address: list[str]
    moved_type: str = ""
    writes: bool = False
    # Of two parameters that are added, only the first is an address.
    adds: bool = False


def described(declared: dict[str, Parameter], instructions: list[Instruction]) -> list[Parameter]:
    """`declared` has the parameters by the names that the instructions use."""
    origins = {name: {name} for name, parameter in declared.items() if parameter.is_pointer}
    # Twice, since a loop may use a name above the line that gives it.
    for instruction in instructions * 2:
        found = [origins[name] for name in instruction.sources if name in origins]
        for result in instruction.results if found else ():
            origins[result] = origins.get(result, set()).union(*(found[:1] if instruction.adds else found))
    accesses: dict[str, list[Instruction]] = {name: [] for name in declared}
    for instruction in instructions:
        for origin in set().union(*(origins.get(name, ()) for name in instruction.address)):
            accesses[origin].append(instruction)
    return [with_accesses(parameter, accesses[name]) for name, parameter in declared.items()]


def with_accesses(parameter: Parameter, accesses: list[Instruction]) -> Parameter:
    if not accesses:
        return parameter
    # Whole numbers are moved alike whatever their sign.
    letters = {LETTERS.get(access.moved_type, "").lower() for access in accesses}
    letter = letters.pop() if len(letters) == 1 else ""
    return replace(parameter, letter=letter, is_input=not any(access.writes for access in accesses))


def kernels_in_ptx(source: str) -> dict[str, list[Parameter]]:
    code = re.sub(r"//[^\n]*|/\*.*?\*/", " ", source, flags=re.DOTALL)
    entries = re.findall(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?(.*?)(?=\.entry\b|\.func\b|\Z)", code, re.DOTALL)
    return {name: ptx_parameters(parameters, body) for name, parameters, body in entries}


def ptx_parameters(parameters: str, body: str) -> list[Parameter]:
    declared = {}
    for text in split_list(parameters):
        name, kind = re.findall(r"[\w$]+", text.split("[")[0])[-1], re.findall(r"\.([busf]\d+)\b", text)[0]
        letter = "" if "[" in text else LETTERS.get(kind, "").lower()
        # Until its uses are known, any whole number of 64 bits may be an address.
        declared[name] = Parameter(name, letter, is_pointer=kind in ("u64", "b64", "s64"))
    instructions = [ptx_instruction(text) for text in body.split(";")]
    used = described({name: replace(one, letter="?") for name, one in declared.items()}, instructions)
    return [
        after if after.letter != "?" else replace(before, is_pointer=False)
        for before, after in zip(declared.values(), used)
    ]


def ptx_instruction(text: str) -> Instruction:
    found = re.search(r"\b([a-z]\w*)((?:\.[\w:]+)+)\s+(.*)", text, re.DOTALL)
    if not found:
        return Instruction([], [], [])
    operation, suffixes = found[1], found[2].split(".")
    operands = [re.findall(r"[%\w$]+", operand) for operand in split_list(found[3])]
    if operation in ("ld", "ldu", "st", "atom", "red") and "param" not in suffixes:
        address = re.findall(r"\[\s*([%\w$]+)", found[3])
        return Instruction([], [], address, suffixes[-1], writes=not operation.startswith("ld"))
    carried = {"ld": operands[1:2], "mov": operands[1:2], "cvta": operands[1:2], "selp": operands[1:3]}
    carried.update(add=operands[1:], sub=operands[1:2], mad=operands[3:])
    sources = [name for operand in carried.get(operation, []) for name in operand]
    return Instruction(operands[0] if operands else [], sources, [], adds=operation == "add")


def kernels_in_ir(source: str) -> dict[str, list[Parameter]]:
    code = re.sub(r";[^\n]*", "", source)
    annotated = re.findall(r'@"?([-\w$.]+)"?,\s*!"kernel"', code)
    header = r'^\s*define\b([^@]*)@"?([-\w$.]+)"?\s*\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)'
    functions = re.findall(rf"{header}(.*?)^\s*}}", code, re.DOTALL | re.MULTILINE)
    return {
        name: ir_parameters(parameters, body)
        for start, name, parameters, body in functions
        if "_kernel" in start or name in annotated
    }


def ir_parameters(parameters: str, body: str) -> list[Parameter]:
    declared, unnamed = {}, 0
    for text in split_list(parameters):
        named = re.search(rf"\s({IR_NAME})$", text)
        name = named[1] if named else f"%{unnamed}"
        unnamed += name[1:].isdigit()
        # A comment's expressions are Python, in which `%0` and `%a.b` are not names.
        plain = re.sub(r"\W", "_", ("arg" if name[1].isdigit() else "") + name[1:].strip('"'))
        is_pointer = bool(re.match(r"ptr\b|[^%]*\*", text)) and not re.search(r"\bby(val|ref)\b", text)
        is_vector = text.startswith("<") and not is_pointer
        lanes = int(re.findall(r"\d+", text)[0]) if is_vector else 1
        declared[name] = Parameter(plain, LETTERS.get(ir_type(text), ""), lanes, is_pointer)
    return described(declared, [ir_instruction(line) for line in body.splitlines()])


def ir_type(text: str) -> str:
    """The type that the text starts with, or that of a vector's elements."""
    found = re.match(r"\s*(?:<\s*\d+\s*x\s*)?(\w*)", text)
    return found[1] if found else ""


def ir_instruction(line: str) -> Instruction:
    found = re.match(rf"\s*(?:({IR_NAME})\s*=\s*)?(\w+)\s+(?:(?:atomic|volatile)\s+)*(.*)", line)
    if not found:
        return Instruction([], [], [])
    result, operation, operands = found[1], found[2], [*split_list(found[3]), "", ""]
    if operation in ("load", "store"):
        return Instruction([], [], re.findall(IR_NAME, operands[1]), ir_type(operands[0]), operation == "store")
    if operation in ("atomicrmw", "cmpxchg"):
        return Instruction([], [], re.findall(IR_NAME, operands[0]), ir_type(operands[1]), writes=True)
    is_address = operation in ("getelementptr", "addrspacecast", "bitcast", "phi", "select")
    return Instruction([result], re.findall(IR_NAME, found[3]) if is_address else [], [])
