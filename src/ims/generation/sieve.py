"""Sets aside the violations that a compiler engineer would not want to read."""

import re
from dataclasses import dataclass

from ims.generation.places import Outline
from ims.oracles.check import Judged
from ims.oracles.comparison import Comparison, Judgement
from ims.oracles.rule import Rule
from ims.syntax.trees import text_of
from ims.values import Oracle, Size, Source

# GCC extends each narrow argument in the callee, and clang leaves that to the caller.
_NARROW_TYPE = re.compile(r"\b(char|short|bool|_Bool|u?int(8|16)_t)\b[^*&\[]*$")
_EXTENSION_BYTES = 4


@dataclass(frozen=True)
class Sieve:
    """With `picky`, `cross` needs twice the rule's gap: two compilers often differ by less."""

    rule: Rule
    picky: bool

    def notable(self, judged: Judged) -> list[Judgement]:
        return [each for each in judged.bad if self.is_notable(each.comparison, *each.sizes)]

    def is_notable(self, comparison: Comparison, ours: Size, theirs: Size) -> bool:
        if comparison.oracle is not Oracle.CROSS:
            return self.rule.violated(comparison.oracle, ours, theirs)
        factor = 2 if self.picky else 1
        rule = Rule(self.rule.threshold * factor, self.rule.min_bytes * factor)
        if not rule.violated(Oracle.CROSS, ours, theirs):
            return False
        excused = _EXTENSION_BYTES * _narrow_parameters(comparison.suspect.source)
        rest = Size(ours.code_bytes - excused, ours.total_bytes - excused)
        return rule.violated(Oracle.CROSS, rest, theirs)


def _narrow_parameters(source: Source) -> int:
    declarations = (name.parent for name in Outline(source).nodes("parameter"))
    return sum(1 for each in declarations if each and _NARROW_TYPE.search(text_of(each)))
