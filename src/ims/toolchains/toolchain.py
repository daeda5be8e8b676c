"""A compiler that can be run, and one compilation with it."""

from dataclasses import dataclass

from ims.values import Source, version_numbers


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    compiler: str  # gcc, clang, rustc, swiftc, or a name from ims.toml
    version: str  # "14.2.0", or a commit
    dialect: str  # whose flags it takes
    identity: str  # keys its measurements: equal only where the output is equal
    origin: str  # "path", "added", "commit" or a provider's name
    command: tuple[str, ...]  # the driver, with the arguments that every use needs
    cxx_flags: tuple[str, ...] = ()  # where the C++ headers are, if it does not know
    cxx_library: str = ""  # names those headers
    link_flags: tuple[str, ...] = ()  # what it needs to link a program that runs
    roots: tuple[str, ...] = ()  # the folders that hold it, which `identity` stands for
    machine: str = ""  # the triple that it emits by default, if that is not this machine's
    target: str = ""  # the user's --target
    remote: str = ""  # the image or server that it runs in; then only `Measurer` can use it
    absent: bool = False  # it is not installed, and only stands for its cached measurements

    @property
    def label(self) -> str:
        return f"{self.compiler}@{self.version}"

    @property
    def numbers(self) -> tuple[int, ...]:
        return version_numbers(self.version)


@dataclass(frozen=True, kw_only=True)
class Compilation:
    source: Source
    toolchain: Toolchain
    level: str  # without the dash: "Os"
    flags: tuple[str, ...] = ()
    pinned: bool = True  # False for a project's files, which bring their own flags
