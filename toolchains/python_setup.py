"""Installs a job's packages into the environment that runs this (`install`), or builds a commit (`wheel FOLDER`)."""

# A job may ask for Python 3.6, which needs the annotations quoted.

import json
import os
import re
import subprocess
import sys
from pathlib import Path

SYSTEM_CERTIFICATES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"]


def plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def exactly(name: str, version: str) -> str:
    """`==2.1` would also take `2.1+cu118`. `===` compares text, so it serves only for a version in its normal form."""
    is_normal = re.fullmatch(r"(0|[1-9]\d*)(\.(0|[1-9]\d*))*", version)
    return f"{name}{'===' if is_normal else '=='}{version}"


def lines(variable: str) -> "list[str]":
    return os.environ.get(variable, "").splitlines()


def pip(*arguments: str) -> "list[str]":
    return [sys.executable, "-m", "pip", "--no-input", "--disable-pip-version-check", *arguments]


def installed() -> "dict[str, str]":
    listed = json.loads(subprocess.check_output(pip("list", "--format=json")))
    return {plain(package["name"]): package["version"] for package in listed if package["name"] != "pip"}


def can_install(wanted: "list[str]", kept: "dict[str, str]") -> bool:
    constraints = Path(os.environ["HOME"], "constraints.txt")
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in kept.items()))
    # A failure here is no error, so it stays off the stream that errors are read from.
    command = pip("install", "--progress-bar=off", "--constraint", str(constraints), *wanted)
    return subprocess.run(command, stderr=subprocess.STDOUT if kept else None, check=False).returncode == 0


def install_holding(wanted: "list[str]", held: "dict[str, str]") -> None:
    """Only the packages that `wanted` forces to move are let go."""
    if held and can_install(wanted, held):
        return
    if not can_install(wanted, {}):
        sys.exit(1)
    free = installed()
    kept = {name: version for name, version in held.items() if free.get(name) == version}
    for name in sorted(set(held) & set(free) - set(kept)):
        if can_install([*wanted, name], {**kept, name: held[name]}):
            kept[name] = held[name]


def read_lock(libraries: "set[str]") -> "tuple[dict[str, str], list[str]]":
    """Its versions, which are held like any others, and its lines without them."""
    text = Path(os.environ["LOCK"]).read_text(encoding="utf-8-sig") if "LOCK" in os.environ else ""
    versions, rest = {}, []
    for line in re.sub(r"--hash[= ]\S+", "", text.replace("\\\n", " ")).splitlines():
        pinned = re.match(r"\s*([\w.-]+)(\[.*?\])?\s*==\s*([\w.+!]+)(?=$|[\s;])(.*)", line)
        if not pinned:
            rest.append(line)
        elif plain(pinned[1]) not in libraries:
            versions[plain(pinned[1])] = pinned[3]
            rest.append(f"{pinned[1]}{pinned[2] or ''}{pinned[4]}")
    return versions, rest


def install() -> None:
    libraries = {}
    for name, kind, at in (line.split(" ", 2) for line in lines("LIBRARIES")):
        libraries[plain(name)] = str(next(Path(at).glob("*.whl"))) if kind == "commit" else exactly(name, at)
    locked, requirements = read_lock(set(libraries))
    for entry in lines("PACKAGES"):
        name, _, version = entry.partition("@")
        # As for a toolchain, 1.9 means the newest 1.9.x.
        requirements.append(
            f"{name}=={version}{'.*' if re.fullmatch(r'[0-9.]+', version) else ''}" if version else name
        )
    held = {**{plain(name): version for name, version in map(str.split, lines("HELD"))}, **locked}
    listed = Path(os.environ["HOME"], "requirements.txt")
    listed.write_text("\n".join(requirements))

    # pip does not hold a package to what those already installed ask of it, so a library comes after them.
    forced = ["--ignore-requires-python"] if lines("FORCED") else []
    alone = pip("install", "--progress-bar=off", "--no-deps", *forced, *libraries.values())
    if libraries and subprocess.run(alone, check=False).returncode:
        sys.exit(1)
    if requirements:
        install_holding(["--requirement", str(listed)], held)
    for library in libraries.values():
        install_holding([*forced, library], held)
    if libraries and subprocess.run(alone, check=False).returncode:
        sys.exit(1)
    Path(os.environ["DEPS"], "versions").write_text("".join(f"{n} {version}\n" for n, version in installed().items()))


if __name__ == "__main__":
    # A machine behind a proxy trusts certificates that pip's own list lacks.
    for bundle in filter(os.path.exists, SYSTEM_CERTIFICATES):
        os.environ.setdefault("PIP_CERT", bundle)
    os.environ["PIP_CACHE_DIR"] = f"{os.environ['CACHE']}/pip"
    if sys.argv[1] == "install":
        install()
    else:
        sys.exit(subprocess.call(pip("wheel", "--no-deps", "--wheel-dir", os.environ["PREFIX"], *sys.argv[2:])))
