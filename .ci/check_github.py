"""Holds the bot's requests, and the stand-in GitHub's replies, against GitHub's OpenAPI description.

usage: check_github.py DESCRIPTION.json FOLDER-OF-EXCHANGES
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from openapi_schema_validator import OAS30Validator

# Any request can meet these, though no operation lists them.
GENERAL_REPLIES = {301, 307, 502, 503}
OPERATIONS_IN_USE = 16


def problems(description: dict[str, Any], operation: dict[str, Any], exchange: dict[str, Any]) -> Iterator[str]:
    def follow(part: dict[str, Any]) -> Any:
        if "$ref" not in part:
            return part
        _, _, kind, name = part["$ref"].split("/")
        return description["components"][kind][name]

    def check(what: str, holder: dict[str, Any], value: Any) -> Iterator[str]:
        schema = follow(holder).get("content", {}).get("application/json", {}).get("schema", {})
        validator = OAS30Validator({"allOf": [schema], "components": description["components"]})
        for error in validator.iter_errors(value):
            yield f"{what} at {error.json_path}: {error.message[:200]}"

    known = {follow(parameter)["name"] for parameter in operation.get("parameters", [])}
    for name in parse_qs(exchange["query"] or "").keys() - known:
        yield f"the query has an unknown parameter, {name}"
    request = operation.get("requestBody", {})
    if exchange["request"] is not None or request.get("required"):
        yield from check("the request", request, exchange["request"])
    reply = operation["responses"].get(str(exchange["status"]))
    if reply is not None:
        yield from check("the reply", reply, exchange["reply"])
    elif exchange["status"] not in GENERAL_REPLIES:
        yield f"GitHub does not answer {exchange['status']} there"


def main(description_file: str, folder: str) -> int:
    description = json.loads(Path(description_file).read_text())
    # Where two routes fit, the one with fewer variables is meant.
    routes = sorted(description["paths"], key=lambda route: route.count("{"))
    found, used = set(), set()
    for file in Path(folder).glob("*.json"):
        exchange = json.loads(file.read_text())
        # A redirect names a repository by its number, and the description only by its name.
        path = re.sub(r"^/repositories/\d+", "/repos/owner/name", exchange["path"])
        route = next((route for route in routes if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route), path)), "")
        operation = description["paths"].get(route, {}).get(exchange["method"].lower())
        if operation is None:
            found.add(f"{exchange['method']} {exchange['path']} is not an operation of GitHub's")
            continue
        used.add(operation["operationId"])
        found.update(f"{operation['operationId']}: {text}" for text in problems(description, operation, exchange))
    if len(used) < OPERATIONS_IN_USE:
        found.add(f"only {len(used)} of the bot's {OPERATIONS_IN_USE} operations were exercised: {sorted(used)}")
    print("\n".join(sorted(found)) or f"The exchanges of {len(used)} operations agree with the description.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
