"""Lists the releases of a Julia package or, with no argument, Julia's own official binaries."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

BINARIES = "https://julialang-s3.julialang.org/bin/versions.json"
GENERAL = "https://raw.githubusercontent.com/JuliaRegistries/General/master"
WRONG_INPUT = 64


def download(url: str) -> str:
    with urlopen(url, timeout=30) as reply:
        return str(reply.read().decode())


def binaries() -> dict[str, object]:
    triplet = f"{platform.machine()}-linux-gnu"
    url = os.environ.get("JULIA_VERSIONS_URL", BINARIES)
    try:
        versions = json.loads(download(url)) if url else {}
    except OSError as error:
        sys.exit(f"cannot read {url}: {error}")
    return {
        "releases": [
            {"version": version, "url": file["url"], "sha256": file["sha256"]}
            for version, release in versions.items()
            for file in release["files"]
            if release["stable"] and file["triplet"] == triplet and file["url"].endswith(".tar.gz")
        ]
    }


def value(key: str, toml: str) -> str | None:
    found = re.search(rf'\b{key} *= *"([^"]*)"', toml)
    return found[1] if found else None


def read(registry: Path, file: str) -> str:
    """A registry is a folder, or a TOML file that names the archive in which it is packed."""
    if registry.is_dir():
        return (registry / file).read_text()
    archive = registry.parent / str(value("path", registry.read_text()))
    return subprocess.check_output(["tar", "-xOf", archive, "--no-anchored", "--occurrence", file], text=True)


def registered(name: str) -> list[str] | None:
    """The package's Package.toml and Versions.toml."""
    files = ["Package.toml", "Versions.toml"]
    registries = Path(os.environ.get("JULIA_DEPOT_PATH", "").split(":")[0] + "/registries")
    if registries.is_dir():
        folders = [index.parent for index in registries.glob("*/Registry.toml")]
        for registry in sorted(registries.glob("*.toml")) + sorted(folders):
            for line in read(registry, "Registry.toml").splitlines():
                path = value("path", line)
                if path and value("name", line) == name:
                    return [read(registry, f"{path}/{file}") for file in files]
        return None
    folder = f"{'jll/' if name.endswith('_jll') else ''}{name[0].upper()}/{name}"
    try:
        return [download(f"{GENERAL}/{folder}/{file}") for file in files]
    except HTTPError as error:
        if error.code == 404:
            return None
        raise


def package(name: str) -> dict[str, object]:
    files = registered(name)
    if files is None:
        print(f"the registry has no package {name}; check its spelling and its capitals", file=sys.stderr)
        sys.exit(WRONG_INPUT)
    about, versions = files
    sections = re.findall(r'^\["([^"]+)"\]([^\[]*)', versions, re.MULTILINE)
    return {
        "git": value("repo", about),
        "tag": f"{name}-v{{version}}" if value("subdir", about) else "v{version}",
        "releases": [
            {
                "version": version,
                "tree": value("git-tree-sha1", keys),
                "yanked": bool(re.search("yanked *= *true", keys)),
            }
            for version, keys in sections
        ],
    }


if __name__ == "__main__":
    json.dump(package(sys.argv[1]) if sys.argv[1:] else binaries(), sys.stdout)
