"""A stored command as a reader on another machine would type it."""

import re
import shlex
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ims.toolchains.dialects import DIALECTS, OBJECT_FILE
from ims.toolchains.targets import parse_target
from ims.values import Language

_CXX_DRIVERS = {"gcc": "g++", "clang": "clang++"}
_LEVEL = re.compile(r"-O\w*|-Copt-level=\w")
_FILE_ARGUMENTS = 4  # as in: -c case.c -o case.o


@dataclass(frozen=True, kw_only=True)
class PortableCommand:
    driver: str  # a name to find on PATH
    options: tuple[str, ...]
    object_flag: str
    environment: dict[str, str]
    local: tuple[str, ...]  # the compiler as it was run, with the paths of its headers

    @classmethod
    def of(
        cls, command: tuple[str, ...], compiler: str, language: Language, target: str = ""
    ) -> "PortableCommand":
        words = command[1:-_FILE_ARGUMENTS]
        level = next((at for at, word in enumerate(words) if _LEVEL.fullmatch(word)), 0)
        local = list(command[:1])
        kept: list[str] = []
        for word, following in pairwise((*words[:level], "")):
            is_local = "/" in word or following.startswith("/") or word == "-nostdinc++"
            (local if is_local else kept).append(word)
        driver = _CXX_DRIVERS.get(compiler, compiler) if language is Language.CPP else compiler
        if target and compiler == "gcc":
            driver = f"{parse_target(target).gcc_triple}-{driver}"
        return cls(
            driver=driver,
            options=(*kept, *words[level:]),
            object_flag="--emit=obj" if language is Language.RUST else "-c",
            environment=DIALECTS[compiler].environment(words) if compiler in DIALECTS else {},
            local=tuple(local),
        )

    def arguments(self, file: str) -> tuple[str, ...]:
        output = Path(OBJECT_FILE).with_stem(Path(file).stem).name
        return (*self.options, self.object_flag, file, "-o", output)

    def line(self, file: str) -> str:
        variables = (f"{name}={value}" for name, value in self.environment.items())
        return shlex.join((*variables, self.driver, *self.arguments(file)))

    def as_run(self, cache: Path) -> list[str]:
        """`local` as shell words that name neither the user's cache nor their home."""

        def anonymous(word: str) -> str:
            for variable, folder in (("cache", cache), ("HOME", Path.home())):
                before, found, after = word.partition(f"{folder}/")
                if found and "/" not in before:
                    return f'{before and shlex.quote(before)}"${variable}"/{shlex.quote(after)}'
            return shlex.quote(word)

        is_path = bool(self.local) and self.local[0].startswith("/")
        return [anonymous(word) for word in self.local] if is_path else []
