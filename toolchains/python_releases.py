"""Lists a package's releases and finds its repository, from the indexes that pip's variables name, or else pip's own.

pip itself lists only the releases that fit the Python that it runs on.
"""

from __future__ import annotations

import base64
import html
import importlib
import io
import json
import os
import platform
import re
import sys
import zipfile
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import unquote, urldefrag, urljoin, urlsplit
from urllib.request import Request, urlopen

WRONG_INPUT = 64
FORGE = r"https://(?:github\.com|gitlab\.com|codeberg\.org)/(?!sponsors/)[\w.-]+/[\w.-]+"
# Wheels that are larger than this are not fetched for their metadata alone.
MOST_WHEEL_BYTES = 64 << 20
RELEASE = r"\d+(?:\.\d+)*(?:\.post\d+)?"
VERSION = r"\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?(?:\+[a-z0-9.]+)?"
# The last stands for every later one.
MINORS_OF_PYTHON_3 = range(100)

INDEXES = [
    urlsplit(index)
    for index in [
        os.environ.get("PIP_INDEX_URL") or importlib.import_module("pip._internal.models.index").PyPI.simple_url,
        *os.environ.get("PIP_EXTRA_INDEX_URL", "").split(),
    ]
]


class File(NamedTuple):
    url: str
    is_yanked: bool
    # The minor versions of Python 3 for which it is a wheel.
    pythons: set[int]


def host(netloc: str) -> str:
    return netloc.rpartition("@")[2]


def download(url: str) -> bytes:
    request = Request(url)
    for index in INDEXES:
        if index.username and (index.scheme, host(index.netloc)) == urlsplit(url)[:2]:
            login = f"{unquote(index.username)}:{unquote(index.password or '')}"
            # A redirect may lead to another server, which must not get the password.
            request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    with urlopen(request, timeout=120) as reply:
        return bytes(reply.read(MOST_WHEEL_BYTES))


def links(name: str) -> list[tuple[str, dict[str, str]]]:
    """Each file's name, and the attributes of its link."""
    found = []
    for index in INDEXES:
        page = f"{index.scheme}://{host(index.netloc)}{index.path.rstrip('/')}/{re.sub(r'[-_.]+', '-', name).lower()}/"
        try:
            text = download(page).decode()
        except HTTPError as error:
            # An index in an S3 bucket, as PyTorch's is, answers 403 for a package that it lacks.
            if error.code == 404 or (error.code == 403 and not index.username):
                continue
            sys.exit(f"{page} answers {error.code} {error.reason}; check the index's address and its password")
        for tag, file in re.findall(r'<a\s((?:[^>"]|"[^"]*")*)>\s*([^<\s]+)', text):
            keys = {key: html.unescape(value) for key, value in re.findall(r'([\w-]+)(?:="([^"]*)")?', tag)}
            found.append((file, {**keys, "href": urldefrag(urljoin(page, keys.get("href", ""))).url}))
    return found


def pythons(wheel: str, required: str) -> set[int]:
    interpreters, abi, _ = wheel.split("-")[-3:]
    named = [int(minor) for minor in re.findall(r"cp3(\d+)", interpreters)]
    if named and abi != "abi3":
        # conda-forge's Python is not the free-threaded one.
        return set() if abi.endswith("t") else set(named)
    if not named and "py3" not in interpreters:
        return set()
    oldest = max(named + [int(minor) for minor in re.findall(r">=? *3\.(\d+)", required)], default=0)
    too_new = re.search(r"< *3\.(\d+)(?:\.0)? *(?:,|$)", required)
    return set(MINORS_OF_PYTHON_3[oldest : int(too_new[1]) if too_new else None])


def files_by_version(name: str) -> dict[str, list[File]]:
    listed = links(name)
    if not listed:
        print(f"the package index has no {name}; check its spelling", file=sys.stderr)
        sys.exit(WRONG_INPUT)
    stem = "[-_.]+".join(re.split(r"[-_.]+", name))
    wheel_for_here = rf"(?:-[^-]+){{2,3}}-(?:any|[^-]*(?<!musl)linux[^-]*_{platform.machine()})\.whl"
    files: dict[str, list[File]] = {}
    for file, keys in listed:
        found = re.fullmatch(rf"{stem}-({VERSION})(?:({wheel_for_here})|\.tar\.gz|\.zip)", file, re.IGNORECASE)
        if found:
            fits = pythons(file, keys.get("data-requires-python", "")) if found[2] else set()
            files.setdefault(found[1], []).append(File(keys["href"], "data-yanked" in keys, fits))
    return files


def metadata(wheel: str) -> str:
    try:
        return download(f"{wheel}.metadata").decode()
    except HTTPError:
        with zipfile.ZipFile(io.BytesIO(download(wheel))) as archive:
            return archive.read(next(n for n in archive.namelist() if n.endswith(".dist-info/METADATA"))).decode()


def repository(files: dict[str, list[File]]) -> str | None:
    newest = sorted(files, key=lambda version: [int(number) for number in re.findall(r"\d+", version)], reverse=True)
    wheel = next((file.url for version in newest for file in files[version] if file.url.endswith(".whl")), None)
    try:
        headers = metadata(wheel).split("\n\n")[0] if wheel else ""
    except (HTTPError, zipfile.BadZipFile):
        return None
    found = re.findall(rf"^(?:Project-URL|Home-page):(.*?)({FORGE})", headers, re.MULTILINE)
    found.sort(key=lambda link: not re.search("source|repo|code", link[0], re.IGNORECASE))
    return str(found[0][1]) if found else None


def release(version: str, files: list[File]) -> dict[str, object]:
    fits = set().union(*(file.pythons for file in files))
    hosts = {"hosts": [f"3.{min(fits)}", f"3.{max(fits)}"]} if fits else {}
    return {"version": version, "yanked": all(file.is_yanked for file in files), **hosts}


if __name__ == "__main__":
    versions = files_by_version(sys.argv[1])
    releases = [release(version, files) for version, files in versions.items() if re.fullmatch(RELEASE, version)]
    others = [release(version, files) for version, files in versions.items() if not re.fullmatch(RELEASE, version)]
    json.dump({"git": repository(versions), "releases": releases, "others": others}, sys.stdout)
