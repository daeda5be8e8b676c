"""GCC, and the parts of its command line that other C compilers share."""

from pathlib import Path

from ims.compilers.compiler import Ask, Compiler, Installation, Numbers, Spellings, Tracker
from ims.compilers.targets import Target
from ims.values import Language

_PINS: tuple[Spellings, ...] = (
    ("-fno-pie",),
    ("-fno-stack-protector",),
    ("-fcf-protection=none",),
    ("-fno-common",),
    ("-ffp-contract=off",),
    ("-ffunction-sections",),
    ("-fdata-sections",),
)
WARNINGS_OF_UNDEFINED_BEHAVIOUR = ("-Wreturn-type", "-Wuninitialized", "-Wsequence-point")


class _Gcc(Compiler):
    def inspect(self, driver: Path, ask: Ask) -> Installation:
        parts = tuple(ask(f"-print-prog-name={name}") for name in ("cc1", "cc1plus"))
        return Installation(ask("-dumpmachine"), parts)

    def command_for(
        self, target: Target, command: tuple[str, ...], machine: str
    ) -> tuple[str, ...] | None:
        if not machine:
            return (*command, *target.gcc_flags) if target.is_this_machine else None
        if not target.is_served_by(machine):
            return None
        return (*command, *target.gcc_flags, *target.header_flags)

    def configured_for(self, target: Target) -> str:
        return target.gcc_triple

    def explorer_id(self, version: Numbers) -> str:
        if not version:
            return "gsnapshot"
        major, minor = (*version, 0)[:2]
        return "g6" if (major, minor) == (6, 1) else f"g{major}{minor}{'0' * (major == 5)}"


GCC = _Gcc(
    name="gcc",
    product="GCC",
    banner=r"\A\S+ \(.*?\) (\d+(?:\.\d+)+)",  # as any GNU tool has
    aliases=("g++",),
    driver_names=r"(\w+(-\w+){1,3}-)?gcc(-[\d.]+)?",
    cxx_driver="g++",
    version_flags=("-v",),
    pinned={
        Language.C: (*_PINS, ("-std=gnu17", "-std=gnu11", "-std=gnu99")),
        Language.CPP: (
            *_PINS,
            ("-std=gnu++17", "-std=gnu++1z", "-std=gnu++1y", "-std=gnu++0x"),
            ("-fno-sized-deallocation",),
        ),
    },
    levels=("O0", "O1", "O2", "O3", "Os", "Oz", "Og", "Ofast"),
    size_level="Os",
    reference_levels=("O2", "O3"),
    level_since={"Oz": (12,)},
    trunk_is_x0_since=5,
    batch_flags=("-fno-ipa-icf", "-fno-diagnostics-show-caret", *WARNINGS_OF_UNDEFINED_BEHAVIOUR),
    crash=r"^\S+ internal compiler error: .*",
    search_dirs="programs|libraries",
    targets="one",
    target_hint="Put {target.gcc_triple}-gcc on PATH (Debian: gcc-{target.gcc_triple}), "
    "add one with `ims toolchains add PATH`, or use --compiler clang.",
    provider="conda-forge",
    archive="prebuilt",
    optimizer="gcc",
    # What the optimizer may assume of a program.
    switches_off=("-fno-builtin", "-fwrapv", "-fno-delete-null-pointer-checks"),
    tracker=Tracker(
        name="GCC Bugzilla",
        url="https://gcc.gnu.org/bugzilla/enter_bug.cgi?product=gcc",
        template="gcc.txt",
        is_bugzilla=True,
        components=(("GIMPLE", "tree-optimization"), ("IPA", "ipa"), ("RTL", "rtl-optimization")),
        test_template="test-dejagnu.txt",
        search="https://gcc.gnu.org/bugzilla/buglist.cgi?quicksearch=ALL+",
        crash_name="ICE",
        crash_template="crash.txt",
        crash_fields=(("Keywords", "ice-on-valid-code, if the program is valid"),),
    ),
)
