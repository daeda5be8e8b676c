"""The Swift compiler."""

import re
from collections.abc import Sequence
from pathlib import Path

from ims.compilers.compiler import (
    Ask,
    Compiler,
    Installation,
    Numbers,
    Spellings,
    Tracker,
    VersionManager,
    files_in,
    first_group,
)
from ims.values import Language, Source

_AS_LIBRARY = ("-parse-as-library",)
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|""".*?"""|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_BRACKETED = re.compile(r"[({\[][^(){}\[\]]*[)}\]]")
# At the start of a line, once each pair of brackets has become a NUL.
_STATEMENT = re.compile(
    r"^(?:(?:for|while|repeat|if|guard|switch|do|defer|try|await)\b"
    r"|(?!(?:private|fileprivate|internal|package|public|nonisolated|unowned)\b)"
    r"\w[\w.?!]*(?:\0| *[-+*/%&|^]*= ))",
    re.MULTILINE,
)


class _Swiftc(Compiler):
    def inspect(self, driver: Path, ask: Ask) -> Installation:
        answer = ask("-print-target-info")
        machine = first_group(r'"triple": "(.*)"', answer)
        if not (prefix := first_group(r'"runtimeResourcePath": "(.*)/lib/swift"', answer)):
            return Installation(machine)
        sdk = first_group(r'"sdkPath": "(/.+)"', answer)
        roots = (sdk, prefix) if sdk else (prefix,)
        return Installation(machine, files_in(Path(prefix), "bin/swift-frontend"), roots)

    def pins(self, source: Source, version: Numbers, flags: Sequence[str]) -> tuple[Spellings, ...]:
        pins = super().pins(source, version, flags)
        return tuple(p for p in pins if p != _AS_LIBRARY) if is_script(source.text) else pins

    def default_releases(self, majors: list[Numbers]) -> list[Numbers]:
        return majors[-5:]  # each is a download of up to 1 GB

    def explorer_id(self, version: Numbers) -> str:
        name = "swift{}{}".format(*version, 0) if version else "swiftnightly"
        return "swift603" if name == "swift60" else name


def is_script(text: str) -> bool:
    """Whether it has statements at its top level, which a library may not."""
    text, count = _NOT_CODE.sub("", text), 1
    while count:
        text, count = _BRACKETED.subn("\0", text)
    return bool(_STATEMENT.search(text))


SWIFTC = _Swiftc(
    name="swiftc",
    product="Swift",
    banner=r"\bSwift version (\d+(?:\.\d+)+(?:-dev)?)",
    aliases=("swift",),
    driver_names="swiftc",
    manager=VersionManager(
        "swiftly",
        "SWIFTLY_HOME_DIR",
        "~/.local/share/swiftly",
        "toolchains/*/usr/bin/swiftc",
        "config.json",
    ),
    pinned={Language.SWIFT: (_AS_LIBRARY, ("-module-name=Case",))},
    levels=("Onone", "O", "Osize", "Ounchecked"),
    size_level="Osize",
    plain_level="O",
    reference_levels=("O",),
    batch_flags=(
        *("-Xfrontend", "-function-sections", "-suppress-warnings"),
        # Or one ill-typed expression keeps the type checker busy until the whole batch times out.
        *("-Xfrontend", "-solver-expression-time-threshold=1"),
    ),
    crash=r"^(\S+: .*Assertion .* failed.*|SIL verification failed.*|LLVM ERROR.*"
    r"|.*error: compile command failed due to signal (?!9\b|15\b).*)",
    no_code_hint="it needs a `public func`",
    module_cache_variable="CLANG_MODULE_CACHE_PATH",  # or `import Foundation` takes seconds
    prefix_parts=("share/swift", "SDKSettings.json", "usr/include", "usr/lib", "usr/lib64"),
    # It cannot start without its own entries. To its reader of sources all here are empty.
    system_paths=("/proc",),
    series_length=2,
    provider="swift.org",
    archive="swift.org",
    newest="snapshot",
    optimizer="llvm",
    llvm_option=("-Xllvm", "{}"),
    line_table_flag="-gline-tables-only",
    tracker=Tracker(
        name="the Swift issue tracker",
        url="https://github.com/swiftlang/swift/issues/new/choose",
        template="swift.md",
        test_template="test-swift.txt",
        search="https://github.com/swiftlang/swift/issues?q=is%3Aissue+",
    ),
)
