"""What ims knows about each compiler: one file each, which fills in a `Compiler`.

Nothing here runs a program. docs/extending.md says how to add a compiler.
"""

from ims.compilers.clang import CLANG
from ims.compilers.compiler import Compiler
from ims.compilers.gcc import GCC
from ims.compilers.rustc import RUSTC
from ims.compilers.swiftc import SWIFTC
from ims.values import Language, version_numbers

COMPILERS: dict[str, Compiler] = {each.name: each for each in (GCC, CLANG, RUSTC, SWIFTC)}


def compilers_for(language: Language) -> list[str]:
    return [name for name, each in COMPILERS.items() if language in each.pinned]


def is_release(compiler: str, version: str) -> bool:
    """False for a commit, a nightly, a snapshot, or a build of trunk such as GCC 17.0.0."""
    numbers = version_numbers(version)
    since = COMPILERS[compiler].trunk_is_x0_since if compiler in COMPILERS else None
    is_trunk = since and numbers[1:2] == (0,) and numbers[0] >= since
    return bool(numbers) and "-" not in version and not is_trunk


def canonical_name(name: str) -> str:
    """The compiler that a user means by "LLVM" or "g++". An unknown name is only lowered."""
    name = name.lower()
    return next((each.name for each in COMPILERS.values() if name in each.aliases), name)
