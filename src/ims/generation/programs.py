"""Generated programs: the seeds and headers of each language, and the steps from a seed."""

import re
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

import msgspec

from ims.errors import UsageError
from ims.findings.finding import Origin, Quotation, Step
from ims.values import Language, Provenance, Source


@dataclass(frozen=True, kw_only=True)
class LanguageSpec:
    """What generation knows about one language, from `[generation]` in its file in languages/."""

    trivial_seed: str  # where the paper's episodes start
    seeds: tuple[str, ...]  # where guided programs start
    query: str  # tree-sitter captures; `Outline` lists them
    types: tuple[str, ...]  # of numbers
    wrappers: dict[str, tuple[str, ...]] = field(default_factory=dict)  # around `$it`, by its role
    programs_a_reply: int = 50  # fewer where compiling is slow, or a run would see few ideas
    converts_types: bool = False  # whether one expression can mix them
    headers: dict[str, str] = field(default_factory=dict)  # header -> names that need it


@dataclass(frozen=True, kw_only=True)
class Mutant:
    """A generated program, with the steps that led to it from its seed."""

    source: Source
    seed: Source
    baseline: Source | None = None  # the program without the dead code of its latest steps
    steps: tuple[Step, ...] = ()
    code_bytes: int = 0  # until it is measured, the least that it may have
    replies: frozenset[str] = frozenset()  # that its steps drew on, and real functions
    provenance: tuple[Provenance, ...] = ()
    by_model: bool = False  # in part

    @property
    def is_mined(self) -> bool:
        """Whether it is a real function as it was cut out."""
        return bool(self.provenance) and not self.steps

    def then(
        self,
        source: Source,
        did: str,
        *,
        dead: bool = False,
        piece: Quotation | None = None,
        reply: str = "",
    ) -> "Mutant":
        """The mutant one step later, where `did` describes the step."""
        real = (piece.provenance,) if piece and piece.provenance else ()
        return Mutant(
            source=source,
            seed=self.seed,
            baseline=(self.baseline or self.source) if dead else None,
            steps=(*self.steps, Step(did, source.text, piece)),
            code_bytes=self.code_bytes,
            replies=self.replies | {reply} - {""},
            provenance=tuple(dict.fromkeys(self.provenance + real)),
            by_model=self.by_model or (bool(piece or reply) and not real),
        )

    def origin(self, model: str, strategy: str) -> Origin:
        return Origin(
            model=model if self.by_model or not self.provenance else "",
            strategy=strategy,
            seed=self.seed.text,
            steps=self.steps,
            provenance=self.provenance,
        )


def data_file(name: str) -> str:
    return files(__package__).joinpath("data", f"{name}.toml").read_text(encoding="utf-8")


@cache
def language_spec(language: Language) -> LanguageSpec:
    if not language.facts.generation:
        raise UsageError(
            f"programs cannot be generated in {language.display_name}.",
            "Use C, C++, Rust or Swift.",
        )
    return msgspec.convert(language.facts.generation, LanguageSpec)


def with_headers(source: Source) -> Source:
    """Add the standard headers that the program uses, since models forget them."""
    used = set(re.findall(r"(?:std::)?\w+", source.text))
    missing = [
        f"#include <{header}>\n"
        for header, names in language_spec(source.language).headers.items()
        if used.intersection(names.split()) and f"<{header}>" not in source.text
    ]
    return Source("".join(missing) + source.text, source.language)
