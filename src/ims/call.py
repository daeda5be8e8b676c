"""One call of a `Session`'s method: turns its keywords into what the stages take."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ims import keywords as kw
from ims.compilers.targets import parse_target
from ims.errors import UsageError
from ims.findings.files import FileFinder
from ims.findings.finding import Finding
from ims.findings.inputs import read_case, read_cases
from ims.findings.workspace import Workspace
from ims.keywords import File
from ims.oracles.flags import with_level_apart, with_target_apart
from ims.oracles.plan import Request
from ims.oracles.rule import Rule
from ims.toolchains.access import give, with_absolute_paths
from ims.toolchains.specs import with_compiler_of
from ims.values import Language, Oracle, language_named
from ims.workbench import Workbench

if TYPE_CHECKING:
    from ims.grouping.groups import Member
    from ims.projects.screen import ProjectRequest

_NAMES = re.compile(r",(?![^(]*\)|[^<]*>)")  # a comma, but none between parameters


@dataclass(frozen=True)
class Call:
    bench: Workbench
    workspace: Workspace
    given: Mapping[str, Any]  # the keywords of the call and of its session, but for None
    request: Request

    @cached_property
    def language(self) -> Language | None:
        name = kw.optional_word("language", self.given.get("language"))
        return (
            None if name is None else language_named(name) or kw.choice("language", name, Language)
        )

    def numbered_cause(self, name: File, *, has_options: bool) -> "Member | None":
        """The cause that a name such as ID:2 means."""
        from ims.grouping.workspace import numbered_cause

        named = numbered_cause(self.workspace, str(name))
        if named and (has_options or self.request != Request()):
            raise UsageError(
                f"{name} is one gap already.", "Leave out the options that choose one."
            )
        return named

    def read(self, file: File, baseline: File | None) -> Finding:
        finder, beside = (
            FileFinder(self.bench, self.request),
            kw.optional_path("baseline", baseline),
        )
        return read_case(
            self.workspace, kw.word("file", file), self.language, beside, finder=finder
        )

    def read_all(self, files: Sequence[File]) -> list[Finding]:
        finder = FileFinder(self.bench, self.request)
        return read_cases(self.workspace, kw.words("file", files), self.language, finder=finder)

    def project(
        self,
        files: Sequence[File],
        build: str | None,
        artifact: File | None,
        database: File | None,
        image: File | None,
        findings: int,
    ) -> "ProjectRequest | None":
        if build is None and not (artifact or database or image):
            return None
        from ims.projects.screen import ProjectRequest

        build = (kw.optional_word("build", build) or "").strip()
        if (build or artifact) if database else (image or not (build and artifact)):
            raise UsageError(
                "give --build with --artifact, or else --compile-commands with any --image.",
                "For example: ims screen --build 'make -j4' --artifact firmware.elf",
            )
        if self.request.function or self.request.equivalent:
            raise UsageError(
                "a project is measured whole.", "Leave out --function and --equivalent."
            )
        if files:
            hint = "Give no others." + " Put the command in quotes." * bool(build)
            raise UsageError("a project brings its own files.", hint)
        rule = Rule.of(self.bench.settings)
        limits = {n: getattr(rule, n) for n in ("threshold", "min_bytes") if n in self.given}
        return ProjectRequest(
            database=kw.optional_path("compile_commands", database),
            build=build,
            image=kw.optional_path("image" if image else "artifact", image or artifact),
            request=self.request,
            rule=Rule.for_projects(**limits) if limits else None,
            findings=kw.count("findings", findings, least=0) or 0,
        )


def request_from(given: Mapping[str, object]) -> Request:
    if target := kw.word("target", given.get("target", "")):
        parse_target(target)  # so that a misspelt one fails before anything is installed
    oracles = [
        kw.choice("oracle", each, Oracle) for each in kw.words("oracle", given.get("oracle"))
    ]
    pair = [
        n.strip()
        for each in kw.words("equivalent", given.get("equivalent"))
        for n in _NAMES.split(each)
    ]
    if pair and (len(pair) != 2 or len(set(pair) - {""}) != 2):
        raise kw.refusal("equivalent", ",".join(pair), "two different functions, such as slow,fast")
    compilers = tuple(dict.fromkeys(kw.words("compiler", given.get("compiler"))))
    against = kw.optional_word("against", given.get("against"))
    level, others = with_level_apart(
        kw.optional_word("level", given.get("level")), kw.words("flag", given.get("flag"))
    )
    target, others = with_target_apart(target, others)
    flags = with_absolute_paths(others, Path.cwd())
    give(flags)
    return Request(
        oracles=tuple(dict.fromkeys([*oracles, *[Oracle.EQUIVALENT] * bool(pair)])),
        compilers=compilers,
        against=against and with_compiler_of(compilers, against),
        level=level,
        function=kw.optional_word("function", given.get("function")) or "",
        equivalent=tuple(pair),
        flags=flags,
        target=target,
    )
