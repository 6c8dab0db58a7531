"""The script of action.yml. It needs only Python 3.11, so that a failed workflow has nothing to build or install."""

import base64
import hashlib
import json
import os
import shlex
import sys
import tomllib
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

Json = dict[str, Any]

GREEN_RUNS_TRIED = 30
LONGEST_TITLE = 200


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def call(url: str, token: str, body: Json | None = None) -> Json:
    request = urllib.request.Request(url, headers={"Accept": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    if body is not None:
        request.data = json.dumps(body).encode()
        request.add_header("Content-Type", "application/json")
        # Each failed job of a matrix, and each new attempt, then gets the same job back.
        request.add_header("Idempotency-Key", hashlib.sha256(request.data).hexdigest())
    with urllib.request.urlopen(request, timeout=60) as reply:
        answer: Json = json.load(reply)
        return answer


def github(route: str) -> Json:
    return call(f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}{route}", given("GITHUB_TOKEN"))


def failed_run(event: Json) -> Json:
    """The run that set this workflow off or, for a step with `if: failure()`, this workflow's own."""
    return event.get("workflow_run") or github(f"/actions/runs/{os.environ['GITHUB_RUN_ID']}")


def last_green(run: Json, bad: str, event: Json) -> str | None:
    """A branch may have been rewritten, or share its name with a fork's, so only ancestors of `bad` count."""
    bases = [pull["base"]["ref"] for pull in run.get("pull_requests") or []]
    branches = [run["head_branch"], *bases, event.get("repository", {}).get("default_branch")]
    for branch in filter(None, dict.fromkeys(branches)):
        query = urllib.parse.urlencode({"branch": branch, "status": "success", "per_page": GREEN_RUNS_TRIED})
        green = github(f"/actions/workflows/{run['workflow_id']}/runs?{query}")["workflow_runs"]
        for commit in dict.fromkeys(str(passed["head_sha"]) for passed in green):
            try:
                status = github(f"/compare/{commit}...{urllib.parse.quote(bad)}?per_page=1")["status"]
            except urllib.error.HTTPError as error:
                # The commit is gone, or shares no history with `bad`.
                if error.code == 404:
                    continue
                raise
            if status in ("ahead", "identical"):
                return commit
    return None


def add_file(job: Json, folder: Path, name: str) -> list[str]:
    """Puts a file, or a folder's files, in the job. Returns their names there."""
    if name in job["contents"]:
        return [name]
    root = folder / name
    in_job = Path(name) if not Path(name).is_absolute() and ".." not in Path(name).parts else Path(root.name)
    files = [file for file in sorted(root.rglob("*")) if file.is_file()] if root.is_dir() else [root]
    names = [(in_job / file.relative_to(root)).as_posix() for file in files]
    for own_name, file in zip(names, files):
        data = file.read_bytes()
        try:
            job["contents"][own_name] = data.decode()
        except UnicodeDecodeError:
            job["contents"][own_name] = {"base64": base64.b64encode(data).decode()}
    return names


def read_job() -> Json:
    job: Json = {}
    folder = Path()
    if given("JOB"):
        file = Path(given("JOB"))
        file = file / "bisect.toml" if file.is_dir() else file
        job, folder = tomllib.loads(file.read_text(encoding="utf-8-sig")), file.parent
    job.setdefault("contents", {})
    if given("REPRO"):
        job["repro"] = add_file(job, Path(), given("REPRO"))[0]
    job.update({key: given(key.upper()) for key in ("toolchain", "issue") if given(key.upper())})
    if given("FLAGS"):
        job["flags"] = shlex.split(given("FLAGS"))
    if "toolchain" not in job:
        raise ValueError("give the input `job`, or `toolchain` and `repro`")

    toolchains = [part.get("toolchain") for part in [job, *job.get("layers", [])]]
    recipes = [toolchain for toolchain in toolchains if isinstance(toolchain, dict)]
    for table in [job, job.get("check", {}), *job.get("controls", []), *recipes]:
        for key in table.keys() & {"repro", "lock", "expect"}:
            table[key] = add_file(job, folder, table[key])[0]
        for key in table.keys() & {"files", "patches", "helpers"}:
            table[key] = [name for path in table[key] for name in add_file(job, folder, path)]
    return job


def announce(level: str, text: str) -> None:
    # The runner takes a line that starts with two colons for a command.
    print(f"::{level}::" + text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def submit() -> None:
    if not given("SERVER") or not given("TOKEN"):
        raise ValueError("give the inputs `server` and `token`; a pull request from a fork gets no secrets")
    job, event = read_job(), json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text(encoding="utf-8"))
    run = failed_run(event)
    bad = given("BAD") or run["head_sha"]
    good = given("GOOD") or last_green(run, bad, event)
    if run.get("conclusion") == "success" or good == bad:
        announce("notice", f"The workflow has passed on {bad}, so there is no commit to blame.")
        return
    job.update(good=good, bad=bad)
    job.setdefault("title", " ".join(f"{run.get('name') or 'A workflow'} failed on {bad[:12]}".split())[:LONGEST_TITLE])
    made = call(f"{given('SERVER').rstrip('/')}/api/v1/jobs", given("TOKEN"), job)
    append("GITHUB_OUTPUT", f"id={made['id']}\nurl={made['url']}\ngood={good or ''}\n")
    append("GITHUB_STEP_SUMMARY", f"Bisectrix is looking for the commit that broke this: {made['url']}\n")
    start = f"from {good}" if good else "back from there, since the workflow has not passed before it"
    announce("notice", f"{bad} failed. Job {made['id']} searches {start}: {made['url']}")


def main() -> int:
    try:
        submit()
    except urllib.error.HTTPError as error:
        announce("error", f"{error.url} answered {error.code}: {error.read(2000).decode(errors='replace')}")
    except urllib.error.URLError as error:
        announce("error", f"cannot reach the service or GitHub: {error.reason}")
    except (OSError, ValueError) as error:
        announce("error", str(error))
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
