"""Lists a package's releases and finds its repository, from the index in PIP_INDEX_URL or else pip's own.

pip itself lists only the releases that fit the Python that it runs on.
"""

from __future__ import annotations

import html
import importlib
import io
import json
import os
import re
import sys
import zipfile
from urllib.error import HTTPError
from urllib.parse import urldefrag, urljoin
from urllib.request import urlopen

WRONG_INPUT = 64
FORGE = r"https://(?:github\.com|gitlab\.com|codeberg\.org)/(?!sponsors/)[\w.-]+/[\w.-]+"
# Wheels that are larger than this are not fetched for their metadata alone.
MOST_WHEEL_BYTES = 64 << 20


def download(url: str) -> bytes:
    with urlopen(url, timeout=120) as reply:
        return bytes(reply.read(MOST_WHEEL_BYTES))


def files_by_version(name: str) -> dict[str, list[str]]:
    index = os.environ.get("PIP_INDEX_URL") or importlib.import_module("pip._internal.models.index").PyPI.simple_url
    page = f"{index.rstrip('/')}/{re.sub(r'[-_.]+', '-', name).lower()}/"
    try:
        links = re.findall(r'<a [^>]*?href="([^"]+)"[^>]*>\s*([^<\s]+)', download(page).decode())
    except HTTPError as error:
        if error.code != 404:
            raise
        print(f"the package index has no {name}; check its spelling", file=sys.stderr)
        sys.exit(WRONG_INPUT)
    stem = "[-_.]+".join(re.split(r"[-_.]+", name))
    files: dict[str, list[str]] = {}
    for link, file in links:
        # Previews are left out, as pip leaves them.
        found = re.match(rf"{stem}-(\d+(?:\.\d+)*(?:\.post\d+)?)(?:-.*\.whl|\.tar\.gz|\.zip)$", file, re.IGNORECASE)
        if found:
            files.setdefault(found[1], []).append(urldefrag(urljoin(page, html.unescape(link))).url)
    return files


def metadata(wheel: str) -> str:
    try:
        return download(f"{wheel}.metadata").decode()
    except HTTPError:
        with zipfile.ZipFile(io.BytesIO(download(wheel))) as archive:
            return archive.read(next(n for n in archive.namelist() if n.endswith(".dist-info/METADATA"))).decode()


def repository(files: dict[str, list[str]]) -> str | None:
    newest = sorted(files, key=lambda version: [int(number) for number in re.findall(r"\d+", version)], reverse=True)
    wheel = next((file for version in newest for file in files[version] if file.endswith(".whl")), None)
    try:
        headers = metadata(wheel).split("\n\n")[0] if wheel else ""
    except (HTTPError, zipfile.BadZipFile):
        return None
    links = re.findall(rf"^(?:Project-URL|Home-page):(.*?)({FORGE})", headers, re.MULTILINE)
    links.sort(key=lambda link: not re.search("source|repo|code", link[0], re.IGNORECASE))
    return str(links[0][1]) if links else None


if __name__ == "__main__":
    found = files_by_version(sys.argv[1])
    json.dump({"git": repository(found), "releases": [{"version": version} for version in found]}, sys.stdout)
