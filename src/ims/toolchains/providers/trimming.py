"""What is dropped from a toolchain, since neither measuring nor validation needs it."""

import shutil
from collections.abc import Iterable
from pathlib import Path

# Globs for `trim`.
CONDA = ("conda-meta", "share", "man", "etc", "lib/cmake", "lib/pkgconfig", "lib/*.a")
CONDA_GCC = (
    *(f"libexec/gcc/*/*/{name}" for name in ("cc1obj*", "lto1", "f951", "g++-mapper-server")),
    *(f"**/lib{name}*" for name in ("tsan", "hwasan", "lsan", "gfortran", "stdc++exp", "itm")),
    "lib/gcc/*/*/plugin",
    "bin/*-lto-dump",
    "*/sysroot",
)
_CLANG_RUNTIMES = ("tsan", "hwasan", "fuzzer", "memprof", "xray", "scudo", "dfsan", "*dd-")
CONDA_CLANG = (
    *(f"lib/**/libclang_rt.{name}*" for name in _CLANG_RUNTIMES),
    *(f"lib/**/libclang_rt.{name}*" for name in ("nsan", "rtsan", "tysan", "lsan", "cfi")),
    "include",
    "bin/*.cfg",  # they point at a sysroot inside the prefix
)
SYSROOT = tuple(
    f"*/sysroot/usr/{name}" for name in ("lib64/locale", "lib64/gconv", "share", "bin", "sbin")
)

# Patterns for `unpacking.unpack`, which never writes these.
_OTHER_FRONT_ENDS = ("cc1obj*", "cc1gm2", "cobol1", "crab1", "d21", "f951", "gnat1", "go1", "lto1")
TRUNK = (
    *("share", "lib/*.dbg", "lib/lib[A-Z]*.a", "lib/libclang[A-Z]*.a", "lib/libflang*", "*/ada*b"),
    *(f"libexec/gcc/*/{name}" for name in _OTHER_FRONT_ENDS),
    *("bin/llvm-*", "bin/clangd", "bin/clang-[a-z]*", "bin/flang*", "bin/mlir*", "bin/*lto-dump"),
)


def trim(prefix: Path, patterns: Iterable[str]) -> None:
    for pattern in patterns:
        for path in list(prefix.glob(pattern)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
