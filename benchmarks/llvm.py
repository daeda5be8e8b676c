"""`ims bisect` on a real clang in containers: the cost of a cold and of an incremental build.

    apt-get source --download-only llvm-toolchain-13
    uv run python -m benchmarks.llvm llvm-toolchain-13_*.orig.tar.xz FOLDER

It needs a container engine, hours, and about 12 GB in FOLDER. Run it again to resume; the time of
a build that was stopped is not counted.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CASE = Path(__file__).with_name("bisect_cases") / "store-bytes.c"
CULPRIT = "llvm/lib/CodeGen/SelectionDAG/DAGCombiner.cpp"
# One commit each, in this order. Those marked False must never be built.
EDITS = {
    "llvm/lib/Transforms/Scalar/EarlyCSE.cpp": True,
    "llvm/docs/index.rst": False,
    "clang/lib/CodeGen/CGCall.cpp": True,
    "llvm/lib/Target/Mips/MipsISelLowering.cpp": False,
    CULPRIT: True,
    "lld/ELF/Driver.cpp": False,
    "llvm/lib/Analysis/InlineCost.cpp": True,
    "llvm/lib/CodeGen/BranchFolding.cpp": True,
}
_STORE_MERGING = re.compile(r'("combiner-store-merging", cl::Hidden,\s*cl::init\()true')


def git(repo: Path, *arguments: str) -> str:
    identity = ("-c", "user.name=ims benchmark", "-c", "user.email=", "-c", "gc.auto=0")
    return subprocess.check_output(["git", *identity, *arguments], cwd=repo, text=True).strip()


def commit(repo: Path, subject: str) -> str:
    git(repo, "add", "--all", "--force")
    git(repo, "commit", "--quiet", "--message", subject)
    return git(repo, "rev-parse", "HEAD")


def edited(file: str, text: str) -> str:
    if file != CULPRIT:
        return f"{text}\nint spare_in_{Path(file).stem};\n"
    text, count = _STORE_MERGING.subn(r"\1false", text)
    assert count == 1
    return text


def history(tarball: Path, repo: Path) -> dict[str, str]:
    """The commit of each edit, and under "" the release. Made now unless it is there."""
    record = repo.with_suffix(".json")
    if not record.exists():
        shutil.rmtree(repo, ignore_errors=True)
        repo.mkdir(parents=True)
        omit = ("--exclude=*/test/*", "--exclude=*/unittests/*")
        subprocess.run(["tar", "-xf", tarball, "--strip-components=1", *omit], cwd=repo, check=True)
        git(repo, "init", "--quiet", "--initial-branch=main")
        commits = {"": commit(repo, "Import LLVM")}
        for file in EDITS:
            (repo / file).write_text(edited(file, (repo / file).read_text()))
            commits[file] = commit(repo, f"Change {file}")
        record.write_text(json.dumps(commits))
    return json.loads(record.read_text())


def bisect(case: Path, compiler: str, repo: Path, good: str, folder: Path, builder: str) -> dict:
    command = [
        *(sys.executable, "-m", "ims", "bisect", case, "--json", "--compiler", compiler),
        *("--good", good, "--bad", "trunk", "--repo", repo, "--builder", builder),
    ]
    environment = os.environ | {"IMS_CACHE_DIR": str(folder / "cache"), "IMS_MIRRORS": "others=off"}
    [result] = json.loads(subprocess.check_output(command, cwd=folder, env=environment))["cases"]
    return result


def print_costs(folder: Path, commits: dict[str, str]) -> None:
    for name, built in commits.items():
        for record in folder.glob(f"cache/builds/*/{built}.json"):
            seconds = json.loads(record.read_text())["cpu_seconds"]
            megabytes = record.with_suffix(".tar.zst").stat().st_size / 1e6
            print(f"{name}: {seconds:,.0f} CPU-s, {megabytes:.0f} MB cached")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tarball", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    commits = history(arguments.tarball.absolute(), repo := folder / "llvm-project")
    case = bisect(CASE, "clang", repo, commits[""], folder, builder="docker")
    assert case["first_bad"] == commits[CULPRIT], case
    for file in (file for file, matters in EDITS.items() if not matters):
        assert not list(folder.glob(f"cache/builds/*/{commits[file]}.json")), f"{file} was built"
    print_costs(folder, {file or "cold": built for file, built in commits.items()})


if __name__ == "__main__":
    main()
