"""Each project's bug tracker, and its conventions for a title and for labels."""

from collections.abc import Callable
from dataclasses import dataclass

from ims.findings.finding import StoredComparison
from ims.reporting.wording import History, commit_name
from ims.values import Verdict

Heading = tuple[str, dict[str, str]]  # a title, and the fields of the tracker's form


@dataclass(frozen=True, kw_only=True)
class Tracker:
    name: str
    url: str  # where a person files the report
    template: str
    heading: Callable[[str, StoredComparison, History], Heading]
    crash_template: str = "crash.md"
    crash_fields: dict[str, str]


def _since(stored: StoredComparison, history: History) -> str:
    start = commit_name(stored.culprit) or (history.last_good and history.bad[0])
    return f" since {start}" if start else ""


def _gcc(headline: str, stored: StoredComparison, history: History) -> Heading:
    def releases(wanted: Verdict) -> str:
        pairs = zip(stored.releases, stored.verdicts, strict=True)
        return ", ".join(each.version for each, verdict in pairs if verdict is wanted)

    branches = "/".join(map(str, history.branches(stored.culprit)))
    commit = commit_name(stored.culprit)
    in_back_end = stored.fingerprint and stored.fingerprint.clear_stage == "back end"
    title = f"{branches and f'[{branches} Regression] '}{headline}{commit and f' since {commit}'}"
    return title, {
        "Component": "rtl-optimization" if in_back_end else "tree-optimization",
        "Version": stored.witness.suspect.version if stored.witness else "",
        "Keywords": "missed-optimization",
        "Known to work": releases(Verdict.GOOD),
        "Known to fail": releases(Verdict.BAD),
    }


def _llvm(headline: str, stored: StoredComparison, history: History) -> Heading:
    labels = ["missed-optimization", *["regression"] * bool(history.last_good)]
    return headline + _since(stored, history), {"Labels": ", ".join(labels)}


def _rust(headline: str, stored: StoredComparison, history: History) -> Heading:
    kind = "regression-untriaged" if history.last_good else "C-optimization"
    return headline + _since(stored, history), {"Labels": f"I-heavy, {kind}"}


def _unlabelled(headline: str, stored: StoredComparison, history: History) -> Heading:
    return headline + _since(stored, history), {}


TRACKERS = {
    "gcc": Tracker(
        name="GCC Bugzilla",
        url="https://gcc.gnu.org/bugzilla/enter_bug.cgi?product=gcc",
        template="gcc.txt",
        heading=_gcc,
        crash_template="crash.txt",
        crash_fields={"Keywords": "ice-on-valid-code, if the program is valid"},
    ),
    "clang": Tracker(
        name="the LLVM issue tracker",
        url="https://github.com/llvm/llvm-project/issues/new",
        template="llvm.md",
        heading=_llvm,
        crash_fields={"Labels": "crash"},
    ),
    "rustc": Tracker(
        name="the Rust issue tracker",
        url="https://github.com/rust-lang/rust/issues/new/choose",
        template="rust.md",
        heading=_rust,
        crash_fields={"Labels": "I-ICE"},
    ),
    "swiftc": Tracker(
        name="the Swift issue tracker",
        url="https://github.com/swiftlang/swift/issues/new/choose",
        template="swift.md",
        heading=_unlabelled,
        crash_fields={},
    ),
}
# For a compiler from ims.toml.
OTHER = Tracker(
    name="the compiler's tracker", url="", template="llvm.md", heading=_unlabelled, crash_fields={}
)
