"""`ims bisect` on a real rustc, built from Debian's source with a planted regression.

    apt-get install rustc cargo llvm-14-dev    # those of the same Debian release
    apt-get install cmake curl dpkg-dev liblzma-dev libz3-dev ninja-build pkg-config zlib1g-dev
    apt-get source rustc    # needs a deb-src line
    PATH=/usr/lib/llvm-14/bin:/usr/bin:$PATH uv run python -m benchmarks.rustc rustc-1.63*/ FOLDER

Debian's source has no LLVM, so it is built on this machine and not in the recipe's image. The
source folder becomes a git repository. Run it again to resume.
"""

import argparse
import subprocess
from pathlib import Path

from benchmarks.llvm import bisect, commit, git, print_costs

CASE = "#[no_mangle]\npub fn next(a: u32) -> u32 {\n    a.wrapping_add(1)\n}\n"
CULPRIT = "compiler/rustc_codegen_llvm/src/attributes.rs"
_NEEDS_FRAME_POINTER = "if cx.sess().instrument_mcount() ||"


def make_history(repo: Path) -> None:
    # As debian/rules does, because Debian patches the vendored crates.
    (repo / "Cargo.lock").unlink(missing_ok=True)
    for checksums in repo.glob("vendor/*/.cargo-checksum.json"):
        subprocess.run([repo / "debian/prune-checksums", checksums], check=True)
    git(repo, "init", "--quiet", "--initial-branch=main")
    commit(repo, "Import Rust")
    (repo / "README.md").write_text("Never built.\n")
    commit(repo, "Change README.md")
    text = (repo / CULPRIT).read_text()
    assert _NEEDS_FRAME_POINTER in text
    (repo / CULPRIT).write_text(text.replace(_NEEDS_FRAME_POINTER, "if true ||"))
    commit(repo, "Always keep the frame pointer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    repo, folder = arguments.source.absolute(), arguments.folder.absolute()
    if not (repo / ".git").exists():
        make_history(repo)
    release, _, culprit = git(repo, "rev-list", "--reverse", "main").split()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "next.rs").write_text(CASE)
    case = bisect(folder / "next.rs", "rustc", repo, release, folder, builder="host")
    assert case["first_bad"] == culprit, case
    print_costs(folder, {"cold": release, CULPRIT: culprit})


if __name__ == "__main__":
    main()
