"""Makes a git history of GCC, with two planted size regressions, from Debian's gcc-12-source.

It starts at GCC 12.2 and takes in Debian's copy of the later upstream changes, a file or a group
of files at a time. Its proportions are those of 2021: 272 of the 3,405 entries in
gcc/ChangeLog-2021 touch a file that nearly every object depends on, which is about 3.5% of that
year's commits, and about a quarter of all commits can change the C compiler for one target.
"""

import json
import os
import random
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

PACKAGE = "gcc-12-source"
GOOD = "12.2"
IRRELEVANT = 165
SEED = 1

# Left out to save time and disk. No build of the compiler proper reads them.
_OMITTED = ("gcc/testsuite/", "gcc/ada/", "libgo/", "libphobos/", "gcc/po/", "libcpp/po/")
_OF_THE_C_COMPILER = re.compile(
    r"(gcc/([^/]+|(c|c-family|config/i386|common/config/i386)/.*)|libiberty/.*)"
    r"(?<!ChangeLog)(?<!DATESTAMP)"
)
# Upstream changes that build only together.
_GROUPS = {
    "x86 back end": r"gcc/(common/)?config/i386/.*|gcc/config\.gcc|gcc/configure.*",
    "alias analysis": r"gcc/(alias|cselib|dse|postreload|cfgcleanup)\..*",
    "undefined SSA names": r"gcc/tree-ssa\..*|gcc/(cfghooks|tree-ssa-loop-(ivopts|im))\.cc",
    "jobserver": r"gcc/(opts-.*|gcc\.cc|lto-wrapper\.cc)",
    "libiberty": r"libiberty/(acinclude\.m4|configure)",
    "C++ front end": r"gcc/cp/.*\.(cc|h)",
}
_CORE_GROUP = "x86 back end"
_OPTION = "\n{name}\nCommon Var(flag_{variable})\nDoes nothing.\n"
_CORE_ADDITIONS = {
    "gcc/tree.h": "\nextern tree spare_tree_helper (tree);\n",
    "gcc/common.opt": _OPTION.format(name="fspare-pass", variable="spare_pass"),
    "gcc/tree-core.h": "\nextern int spare_tree_count;\n",
    "gcc/params.opt": "\n-param=spare=\nCommon Joined UInteger Var(param_spare) Param\nUnused.\n",
    "gcc/gimple.h": "\nextern bool spare_gimple_p (const gimple *);\n",
    "gcc/flag-types.h": "\nextern int spare_flag_kind;\n",
}
_REGRESSIONS = {
    "loop": (
        "Skip final value replacement when optimizing for size",
        "gcc/tree-ssa-loop.cc",
        "return flag_tree_scev_cprop",
    ),
    "store": (
        "Skip store merging when optimizing for size",
        "gcc/gimple-ssa-store-merging.cc",
        "return flag_store_merging",
    ),
}
_BREAKAGE = "\nint use_of_a_missing_name = missing_name;\n"
_BROKEN_FILES = ("gcc/tree-ssa-phiopt.cc", "gcc/combine.cc")
_BROKEN_RUN = 3  # commits that can change the compiler, before the repair

Step = tuple[str, Callable[[], None]]  # a subject, and the edit


@dataclass
class GccHistory:
    repo: str
    commits: int
    culprits: dict[str, str]  # by the first word of the cases that they make larger
    broken: list[str]


def gcc_history(folder: Path) -> GccHistory:
    """The history in `folder`, made now unless it is there."""
    record = folder / "history.json"
    if not record.exists():
        repo = folder / "gcc"
        shutil.rmtree(repo, ignore_errors=True)
        repo.mkdir(parents=True)
        updates = _unpack_debian_source(repo)
        record.write_text(json.dumps(asdict(_Author(repo).write(updates))))
    return GccHistory(**json.loads(record.read_text()))


def _unpack_debian_source(repo: Path) -> dict[str, bytes]:
    """Fill `repo` with the release, and return the later upstream patch of each file."""
    with tempfile.TemporaryDirectory(dir=repo.parent) as name:
        subprocess.run(["apt-get", "download", PACKAGE], cwd=name, check=True, capture_output=True)
        subprocess.run(["dpkg", "-x", next(Path(name).glob("*.deb")), name], check=True)
        source = Path(name, "usr/src/gcc-12")
        omit = [f"--exclude=gcc-*/{folder}*" for folder in _OMITTED]
        tarball = next(source.glob("gcc-12*.tar.xz"))
        subprocess.run(["tar", "-xf", tarball, "--strip-components=1", *omit], cwd=repo, check=True)
        # Debian's tarball lacks the manuals, and this patch lets it build without them.
        _patch(repo, (source / "debian/patches/gcc-gfdl-build.diff").read_bytes())
        updates = (source / "debian/patches/git-updates.diff").read_bytes()
    patches = {}
    for patch in re.split(rb"(?m)^(?=--- (?:a/src/|/dev/null))", updates)[1:]:
        file = re.search(rb"(?m)^(?:---|\+\+\+) [ab]/src/(\S+)", patch)[1].decode()
        is_new = patch.startswith(b"--- /dev/null") or b"\n@@ -0,0 " in patch
        if is_new or (repo / file).exists():
            patches[file] = patch
    return patches


def _patch(repo: Path, patch: bytes) -> None:
    command = ["patch", "-p2", "--silent", "--no-backup-if-mismatch"]
    subprocess.run(command, cwd=repo, input=patch, check=True)


def _spread(steps: list, others: list) -> list:
    """`steps` with `others` at even distances among them."""
    result = list(steps)
    for number, other in reversed(list(enumerate(others, 1))):
        result.insert(number * len(steps) // (len(others) + 1), other)
    return result


class _Author:
    def __init__(self, repo: Path) -> None:
        self._repo = repo
        self._random = random.Random(SEED)
        self._time = datetime(2022, 8, 19, tzinfo=UTC)

    def write(self, updates: dict[str, bytes]) -> GccHistory:
        self._git("init", "--quiet", "--initial-branch=master")
        self._commit("Import GCC 12.2")
        self._git("tag", "basepoints/gcc-12")
        self._release("12.1.0")
        self._edit("README", lambda text: f"{text}\nThis history is made for a benchmark.\n")
        self._commit("Say what this history is")
        self._release("12.2.0")
        by_subject, broken, is_broken = {}, [], False
        for number, (subject, edit) in enumerate(self._steps(updates)):
            edit()
            by_subject[subject] = commit = self._commit(subject)
            if number == 0:
                self._git("tag", "basepoints/gcc-13")
            is_broken = subject.startswith("Break") or (is_broken and "Repair" not in subject)
            broken += [commit] * is_broken
        return GccHistory(
            repo=str(self._repo),
            commits=int(self._git("rev-list", "--count", f"releases/gcc-{GOOD}.0..master")),
            culprits={name: by_subject[subject] for name, (subject, *_) in _REGRESSIONS.items()},
            broken=broken,
        )

    def _steps(self, updates: dict[str, bytes]) -> list[Step]:
        patches, relevant_names = defaultdict(bytes), set()
        for file, patch in updates.items():
            name = next((n for n, files in _GROUPS.items() if re.fullmatch(files, file)), file)
            patches[name] += patch
            if _OF_THE_C_COMPILER.fullmatch(file):
                relevant_names.add(name)

        def upstream(name: str) -> Step:
            return f"Upstream changes to {name}", partial(_patch, self._repo, patches[name])

        core = [
            (f"Add to {file}", partial(self._edit, file, partial(_with_addition, text)))
            for file, text in _CORE_ADDITIONS.items()
        ]
        core.insert(self._random.randrange(len(core)), upstream(_CORE_GROUP))
        plain = [upstream(name) for name in sorted(relevant_names - {_CORE_GROUP})]
        self._random.shuffle(plain)
        relevant = self._with_faults(_spread(plain, core))

        names = self._random.sample(sorted(patches.keys() - relevant_names), IRRELEVANT)
        steps = [upstream(name) for name in names]
        places = sorted(self._random.choices(range(1, IRRELEVANT), k=len(relevant)))
        for place, step in reversed(list(zip(places, relevant, strict=True))):
            steps.insert(place, step)
        return steps

    def _with_faults(self, steps: list[Step]) -> list[Step]:
        """Each quarter gets a regression or a broken run, at random but clear of its edges."""
        regressions = [
            [(subject, partial(self._edit, file, partial(_only_for_speed, gate)))]
            for subject, file, gate in _REGRESSIONS.values()
        ]
        breakages = [
            [
                (f"Break {file}", partial(self._edit, file, lambda text: text + _BREAKAGE)),
                (f"Repair {file}", partial(self._edit, file, lambda t: t.removesuffix(_BREAKAGE))),
            ]
            for file in _BROKEN_FILES
        ]
        faults = regressions + breakages
        self._random.shuffle(faults)
        quarter, result = len(steps) // len(faults), list(steps)
        for number, fault in reversed(list(enumerate(faults))):
            start = number * quarter + self._random.randrange(1, quarter - _BROKEN_RUN)
            for offset, step in enumerate(fault):
                result.insert(start + offset * _BROKEN_RUN, step)
        return result

    def _release(self, version: str) -> None:
        self._git("checkout", "--quiet", "-b", f"branch-{version}")
        self._edit("gcc/BASE-VER", lambda _: f"{version}\n")
        self._edit("gcc/DEV-PHASE", lambda _: "released\n")
        self._commit(f"Release GCC {version}")
        self._git("tag", "-a", "-m", f"GCC {version}", f"releases/gcc-{version}")
        self._git("checkout", "--quiet", "master")

    def _edit(self, file: str, change: Callable[[str], str]) -> None:
        path = self._repo / file
        path.write_text(change(path.read_text(encoding="latin-1")), encoding="latin-1")

    def _commit(self, subject: str) -> str:
        self._time += timedelta(hours=13)
        self._git("add", "--all", "--force")
        self._git("commit", "--quiet", "--message", subject)
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments: str) -> str:
        identity = {"NAME": "ims benchmark", "EMAIL": "", "DATE": self._time.isoformat()}
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        for role in ("AUTHOR", "COMMITTER"):
            environment |= {f"GIT_{role}_{key}": value for key, value in identity.items()}
        command = ["git", "-c", "gc.auto=0", "-c", "core.compression=1", *arguments]
        return subprocess.check_output(command, cwd=self._repo, env=environment, text=True).strip()


def _with_addition(addition: str, text: str) -> str:
    """Inside a header's include guard, or before the closing comment of an options file."""
    at = max(text.rfind("\n#endif"), text.rfind("\n; This comment is to ensure"))
    assert at > 0
    return text[:at] + addition + text[at:]


def _only_for_speed(gate: str, text: str) -> str:
    assert text.count(gate) == 1
    return text.replace(gate, f"{gate} && !optimize_size")
