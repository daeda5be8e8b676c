"""`ims bisect` on a real GCC in containers, against `git bisect run` with a clean build a step.

    uv run python -m benchmarks.bisect_gcc FOLDER

It needs a container engine, apt and about 8 GB in FOLDER. Run it again to resume. The baseline is
not built: `git bisect run` is run with the known answers, and each of its steps that would build
counts as one clean build, as measured by the first build of `ims`. The one case starts from an
empty cache. The six go on from there, and are charged for both runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.bisect_history import GOOD, GccHistory, gcc_history
from benchmarks.orphans import cpu_of_children

CASES = Path(__file__).with_name("bisect_cases")
ONE = ["loop-count.c"]
SIX = [*ONE, "loop-step.c", "loop-dead.c", "store-bytes.c", "store-fields.c", "store-word.c"]
GOALS = {"one case": 2, "six cases": 8}


def planted_cause(file: str) -> str:
    return "loop" if Path(file).name.startswith("loop") else "store"


def run_ims(history: GccHistory, folder: Path, files: list[str]) -> dict:
    """Bisect `files` with the cache and workspace in `folder`, and check every answer."""
    folder.mkdir(exist_ok=True)
    command = [
        *(sys.executable, "-m", "ims", "bisect", *(CASES / file for file in files), "--json"),
        *("--compiler", "gcc", "--good", GOOD, "--bad", "trunk", "--repo", history.repo),
    ]
    environment = os.environ | {"IMS_CACHE_DIR": str(folder / "cache"), "IMS_BUILDER": "docker"}
    result = json.loads(subprocess.check_output(command, cwd=folder, env=environment))
    for case in result["cases"]:
        assert case["first_bad"] == history.culprits[planted_cause(case["file"])], case
    return result


def measured(history: GccHistory, folder: Path, name: str, files: list[str]) -> dict:
    """One stage's builds and CPU time. Builds are read from the cache, so a stop loses none."""
    record = folder / f"{name}.json"
    if not record.exists():
        earlier = {
            (build["key"], build["commit"])
            for path in folder.glob("*.json")
            for build in json.loads(path.read_text())["builds"]
        }
        before = cpu_of_children()
        run_ims(history, folder, files)
        own_seconds = cpu_of_children() - before
        logs = sorted(folder.glob("cache/builds/*/*.log"), key=lambda path: path.stat().st_mtime)
        builds = [json.loads(log.with_suffix(".json").read_text()) for log in logs]
        builds = [build for build in builds if (build["key"], build["commit"]) not in earlier]
        record.write_text(json.dumps({"builds": builds, "own_seconds": own_seconds}))
    return json.loads(record.read_text())


def git_bisect_steps(history: GccHistory, cause: str) -> int:
    """How many commits `git bisect run` builds, not counting those that fail to."""
    with tempfile.TemporaryDirectory() as name:
        clone, steps = Path(name, "clone.git"), Path(name, "steps")
        script = f"""
            commit=$(git rev-parse BISECT_HEAD)
            case "{" ".join(history.broken)}" in *$commit*) exit 125; esac
            echo $commit >>{steps}
            ! git merge-base --is-ancestor {history.culprits[cause]} $commit
        """
        subprocess.run(["git", "clone", "-q", "--bare", "-s", history.repo, clone], check=True)
        for words in (("start", "master", f"releases/gcc-{GOOD}.0"), ("run", "sh", "-c", script)):
            said = subprocess.check_output(["git", "bisect", *words], cwd=clone, text=True)
        assert f"{history.culprits[cause]} is the first bad commit" in said
        return len(steps.read_text().split())


def _cpu_seconds(stage: dict) -> float:
    return stage["own_seconds"] + sum(build["cpu_seconds"] for build in stage["builds"])


def _report(name: str, stage: dict, baseline_steps: int = 0, clean_seconds: float = 0) -> bool:
    each = " ".join(f"{b['cpu_seconds']:.0f}{'!' * b['broken']}" for b in stage["builds"])
    print(f"{name}: {len(stage['builds'])} builds, {_cpu_seconds(stage):,.0f} CPU-s [{each}]")
    if name not in GOALS:
        return True
    ratio = baseline_steps * clean_seconds / _cpu_seconds(stage)
    print(
        f"  git bisect: {baseline_steps} builds, {baseline_steps * clean_seconds:,.0f} CPU-s, "
        f"{ratio:.1f} times as much (goal {GOALS[name]})",
        flush=True,
    )
    return ratio >= GOALS[name]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    history = gcc_history(folder)
    steps = {cause: git_bisect_steps(history, cause) for cause in history.culprits}
    print(f"{history.commits} commits; ! marks one that does not build", flush=True)

    def stage(name: str, files: list[str]) -> dict:
        return measured(history, folder / "run", name, files)

    def baseline(files: list[str]) -> int:
        return sum(steps[planted_cause(file)] for file in files)

    one = stage("one", ONE)
    clean_seconds = one["builds"][0]["cpu_seconds"]
    met = _report("one case", one, baseline(ONE), clean_seconds)
    rest = stage("six", SIX)
    six = {key: one[key] + rest[key] for key in one}
    met &= _report("six cases", six, baseline(SIX), clean_seconds)
    for name, files in (("repeat", SIX), ("known-cause", ["later-store.c"])):
        met &= _report(name, stage(name, files)) and not stage(name, files)["builds"]
    _report("C++", stage("cpp", ["later-vector.cpp"]))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
