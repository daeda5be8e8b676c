"""Which optimization accounts for a gap, as it is stored with a finding."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Flip:
    """An option that closes at least half of the gap."""

    name: str  # without its value, which differs between releases
    flags: tuple[str, ...]
    bytes: int  # by which it moves its own side towards the other
    exact: bool  # with it, the two sides have the same size

    @property
    def text(self) -> str:
        return " ".join(self.flags)


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What the bad output has more of than the good one. A count is negative for less."""

    structure: dict[str, int] = field(default_factory=dict)  # loops, branches, calls, functions
    instructions: dict[str, int] = field(default_factory=dict)  # by mnemonic
    library: dict[str, int] = field(default_factory=dict)  # 1 or -1, by routine called

    def __str__(self) -> str:
        counts = self.structure or dict(
            sorted(self.instructions.items(), key=lambda item: -abs(item[1]))[:4]
        )
        parts = [f"{name} {count:+}" for name, count in counts.items()]
        parts += [f"{'a' if n > 0 else 'no'} call to {name}" for name, n in self.library.items()]
        return ", ".join(parts)


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    method: int = 0  # one taken by another method is taken again
    bad: str = ""  # the two compilations that were studied, such as "gcc@13.3.0 -Os"
    good: str = ""
    gap: int = 0
    is_sketch: bool = False  # no options were tried, which is most of the cost
    cures: tuple[Flip, ...] = ()  # make the bad side good; the best first
    spoilers: tuple[Flip, ...] = ()  # make the good side bad
    stage: str = ""  # "middle end" or "back end"
    parting_pass: str = ""  # after which the two sides differ for good
    shrinking_pass: str = ""  # where the good side becomes small
    growing_pass: str = ""  # where the bad side becomes large
    # Those that change only the bad side (1), or only the good side (-1).
    one_sided_passes: dict[str, int] = field(default_factory=dict)
    # What the bad side has more of when it leaves the middle end. A count is negative for less.
    operations: dict[str, int] = field(default_factory=dict)
    # The operators, keywords and library names of the code with the excess, by its percentage.
    constructs: dict[str, int] = field(default_factory=dict)
    shape: Shape = field(default_factory=Shape)
    same_function_twice: bool = False  # the bad output repeats a body, and the good one does not

    @property
    def clear_stage(self) -> str:
        """Empty where the middle end leaves other but no more operations, as vectorizing does."""
        return "" if self.stage == "back end" and self.operations else self.stage

    def explanation(self) -> list[str]:
        lines = [f"{each.text} restores {each.bytes} bytes on {self.bad}" for each in self.cures]
        lines += [f"{each.text} costs {each.bytes} bytes on {self.good}" for each in self.spoilers]
        if self.clear_stage:
            lines.append(f"by instruction counts, the gap arises in the {self.stage}")
            if self.shrinking_pass:
                lines.append(f"{self.good} gets small in pass {self.shrinking_pass}")
            if self.growing_pass:
                lines.append(f"{self.bad} gets large in pass {self.growing_pass}")
        if shape := str(self.shape):
            lines.append(f"the larger output has {shape}")
        return lines
