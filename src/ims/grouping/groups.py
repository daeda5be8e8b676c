"""From findings to ranked groups. Nothing here compiles or writes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ims.findings.case import Case, cases_of, lead_case, leading
from ims.findings.finding import Crash, Finding
from ims.findings.marks import Mark, Marks, Status, mark_key
from ims.findings.weight import Impact, KnownCause, Weight
from ims.findings.workspace import Workspace
from ims.grouping import By
from ims.grouping.clustering import guessed_clusters, shown_clusters
from ims.grouping.evidence import (
    Basis,
    Certainty,
    Confidence,
    Evidence,
    best_evidence,
    commit_evidence,
    deciding_commit,
    signature_evidence,
)
from ims.grouping.tags import LIBRARY_CALL, Tag, tags_of
from ims.grouping.traits import Traits, signature_of, signatures_agree


@dataclass(frozen=True)
class Member:
    """A finding, with the case that stands for one of its causes."""

    finding: Finding
    case: Case | None  # None for a crash, or where no oracle fires
    is_listed: bool = True  # False for a case that the program is no longer grouped by
    cause: int = 1  # from 2 on for the program's further causes

    @classmethod
    def of(cls, finding: Finding) -> "Member":
        cases = () if finding.crashes else leading(cases_of(finding))
        return cls(finding, next(iter(cases), None))

    @classmethod
    def all_of(cls, finding: Finding) -> list["Member"]:
        """The main one, each regression of another compiler, release or commit, an older gap."""
        members = [cls.of(finding)]
        main = members[0].case
        cases = [each for each in cases_of(finding) if not each.series.is_invalid] if main else []
        others = [each for each in cases if each.regression]
        while rest := [c for c in others if not any(m._stands_for(c) for m in members)]:
            members.append(cls(finding, leading(rest)[0], cause=len(members) + 1))
        if older := [each for each in cases if main and _is_older(each, main)]:
            members.append(cls(finding, leading(older)[0], cause=len(members) + 1))
        return members

    def _stands_for(self, other: Case) -> bool:
        ours = self.case
        assert ours
        places = {(each.series.compiler, each.series.target) for each in (ours, other)}
        steps = {each.regression and each.regression.after.version for each in (ours, other)}
        return len(places) == len(steps) == 1 and len({ours.first_bad, other.first_bad} - {""}) < 2

    @property
    def id(self) -> str:
        """Such as 3fa9c1d07be4, or 3fa9c1d07be4:2 for that program's second cause."""
        return self.finding.id + f":{self.cause}" * (self.cause > 1)

    def folder_in(self, workspace: Workspace) -> Path:
        """For a further cause's report, so that the main one's stays in its place."""
        return workspace.folder(self.finding.id) / f"cause-{self.cause}"

    @cached_property
    def traits(self) -> Traits:
        assert self.case
        return Traits.of(self.case)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """What it is marked by: its own key first, then those of the same gap by other oracles."""
        if self.case is None:
            crash = min(self.finding.crashes, key=_complaint, default=None)
            return (mark_key(self.finding.id, crash),)
        ours, step = self.case.series, self.case.regression
        if step and self.case.gap != lead_case(self.finding, ours).gap:
            return (f"{mark_key(self.finding.id, ours)} since {step.after.version}",)
        alike = (
            each
            for each in self.finding.comparisons
            if each.key != ours.key
            and (each.compiler, each.target, each.flags) == (ours.compiler, ours.target, ours.flags)
            and (each.function, bool(each.gaps)) == (ours.function, True)
            and lead_case(self.finding, each).side_names == self.case.side_names
        )
        return tuple(mark_key(self.finding.id, each) for each in (ours, *alike))

    @property
    def is_invalid(self) -> bool:
        return bool(self.case and self.case.series.is_invalid)

    @property
    def is_reportable(self) -> bool:
        return not self.is_invalid if self.case else bool(self.finding.crashes)

    @property
    def length(self) -> int:
        """The characters of its smallest known program, without white space."""
        reduction = self.case and self.case.gap.reduction
        return len("".join((reduction.source if reduction else self.finding.source.text).split()))


@dataclass(frozen=True, kw_only=True)
class Group:
    """Findings that seem to have one cause, and the evidence for that."""

    members: tuple[Member, ...]  # the smallest program first
    unlisted: tuple[
        Member, ...
    ]  # marked or placed here, though their programs are listed elsewhere
    parts: tuple["Group", ...] = ()  # of a guess: the groups that are known, each to be reported
    evidence: str
    basis: Basis
    certainty: Certainty
    confidence: Confidence
    tags: tuple[Tag, ...]  # those of at least half of the members
    mark: Mark | None
    present: bool  # in the newest release measured, for some member
    regression: bool
    gap: int  # the largest, in bytes

    @property
    def representative(self) -> Member:
        return self.members[0]

    @property
    def id(self) -> str:
        return self.representative.id

    @property
    def impact(self) -> Impact | None:
        return next((each.impact for each in self._weights if each and each.impact), None)

    @property
    def known(self) -> KnownCause | None:
        """A guess is known only if each of its parts is."""
        causes = {each.known if each else None for each in self._weights}
        return causes.pop() if len(causes) == 1 else None

    @property
    def is_real_code(self) -> bool:
        """Whether a member is a real function, whose gap no library's code accounts for."""
        origins = (each.finding.origin for each in self.members)
        return LIBRARY_CALL not in self.tags and any(o and o.is_mined for o in origins)

    @property
    def _weights(self) -> list[Weight | None]:
        cases = (part.representative.case for part in self.parts or [self])
        return [case.gap.weight if case else None for case in cases]

    def is_compiled_with(self, flags: Sequence[str], target: str) -> bool:
        """Whether some member is. What is left empty does not matter."""
        comparisons = (member.case.series for member in self.members if member.case)
        return not (flags or target) or any(
            target in ("", each.target) and set(flags) <= set(each.flags) for each in comparisons
        )


def group_findings(
    findings: Iterable[Finding], marks: Marks | None = None, by: By = By.BEST
) -> list[Group]:
    """Each cause of each finding in one group, and the group that most deserves a report first."""
    members = (Member.all_of(each) if by is By.BEST else [Member.of(each)] for each in findings)
    return group_members(members, marks or Marks(), by)


def group_members(causes: Iterable[list[Member]], marks: Marks, by: By = By.BEST) -> list[Group]:
    """As `group_findings`, given the members of each finding."""
    parts = partition(causes, marks, by)
    groups = [describe(part, marks, by) for part in parts if any(m.is_listed for m in part)]
    return sorted(_with_guesses(groups, marks) if by is By.BEST else groups, key=_rank)


def without_guesses(groups: Iterable[Group]) -> list[Group]:
    """Each guess taken apart, and all ranked again."""
    return sorted((part for group in groups for part in group.parts or [group]), key=_rank)


def partition(causes: Iterable[list[Member]], marks: Marks, by: By = By.BEST) -> list[list[Member]]:
    """The cases of each group that is no guess, listed or not. An invalid program stays alone."""
    members = []
    for listed in sorted(causes, key=lambda each: each[0].id):
        members += [*listed, *_unlisted(listed, marks)]
    alone = [[member] for member in members if member.is_invalid]
    members = [member for member in members if not member.is_invalid]
    compared = [member for member in members if member.case]
    if by is By.BEST:
        traits = [_placed(each, _label(each, marks)) for each in compared]
        parts = [[compared[at] for at in part] for part in shown_clusters(traits)]
    else:
        parts = _by_signature(compared) if by is By.SIGNATURE else _by_key(compared, _commit)
    parts += _by_key([member for member in members if not member.case], _crash)
    return (_as_placed(parts, marks) if by is By.BEST else parts) + alone


def _is_older(gap: Case, main: Case) -> bool:
    """Whether it was there before `main` regressed, so that the regression cannot explain it."""
    step = main.regression
    places = {(each.series.compiler, each.series.target, each.series.flags) for each in (gap, main)}
    is_long_standing = len(places) == 1 and not gap.is_regression
    return bool(step and is_long_standing and step.before.version in gap.bad_versions)


def _with_guesses(groups: Sequence[Group], marks: Marks) -> Iterator[Group]:
    """A guess neither spreads a mark nor adds to what a user has merged or split."""
    open_groups, traits = [], []
    for group in groups:
        fair = [each for each in group.members if each.case and not each.is_invalid]
        if fair and group.basis is not Basis.USER:
            open_groups.append(group)
            traits.append([_placed(each, f"marked {group.mark}") for each in fair])
        else:
            yield group
    for positions in guessed_clusters(traits):
        parts = sorted((open_groups[at] for at in positions), key=_rank)
        members = [each for part in parts for each in (*part.members, *part.unlisted)]
        yield describe(members, marks, parts=tuple(parts)) if len(parts) > 1 else parts[0]


def _unlisted(listed: Sequence[Member], marks: Marks) -> Iterator[Member]:
    """The program's other comparisons that a user decided on, which still speak for their bugs."""
    finding = listed[0].finding
    for each in finding.comparisons if marks.marked or marks.placed else ():
        key = mark_key(finding.id, each)
        is_decided = key in marks.marked or key in marks.placed
        if is_decided and each.gaps and not any(key in member.keys for member in listed):
            yield Member(finding, lead_case(finding, each), is_listed=False)


def _placed(member: Member, label: str) -> Traits:
    return replace(member.traits, placed=label) if label else member.traits


def _label(member: Member, marks: Marks) -> str:
    labels = map(marks.placed.get, member.keys) if marks.placed else ()
    return next(filter(None, labels), "")


def mark_of(members: Sequence[Member], marks: Marks) -> Mark | None:
    found = (
        [marks.marked.get(key) for member in members for key in member.keys] if marks.marked else []
    )
    return min(filter(None, found), key=lambda mark: mark.status != Status.REPORTED, default=None)


def _by_key(members: Iterable[Member], key: Callable[[Member], str]) -> list[list[Member]]:
    """A case with an empty key stays alone."""
    parts = defaultdict(list)
    for member in members:
        parts[key(member) or member.keys[0]].append(member)
    return list(parts.values())


def _commit(member: Member) -> str:
    return deciding_commit(member.case) if member.case else ""


def _crash(member: Member) -> str:
    return min(map(_complaint, member.finding.crashes), default="")


def _complaint(crash: Crash) -> str:
    """The compiler and its message, without the place in the program."""
    message = re.sub(r"case[.][a-z]+[:0-9]* ?", "", crash.reason)
    return f"{crash.toolchain.partition('@')[0]} {message}"


def _by_signature(members: Sequence[Member]) -> list[list[Member]]:
    exact = defaultdict(list)
    for member in members:
        if case := member.case:
            marks = tuple(signature_of(case).items())
            exact[case.series.compiler, case.series.target, marks].append(member)
    parts: list[tuple[tuple[str, str], dict[str, bool], list[Member]]] = []
    # The best measured come first, so that a case with few releases cannot bridge two others.
    for key in sorted(exact, key=lambda key: (-len(key[2]), key)):
        compiler, signature = key[:2], dict(key[2])
        for theirs, known, lot in parts:
            if theirs == compiler and signatures_agree(known, signature):
                known.update(signature)
                lot += exact[key]
                break
        else:
            lots = [exact[key]] if signature else [[member] for member in exact[key]]
            parts += [(compiler, signature, lot) for lot in lots]
    return [lot for _, _, lot in parts]


def _as_placed(parts: Sequence[list[Member]], marks: Marks) -> list[list[Member]]:
    """Obey merges and splits. A case that no user placed follows the first of its part that was."""
    homes = defaultdict(list)
    for number, part in enumerate(parts):
        labels = [_label(member, marks) for member in part]
        default = next(filter(None, labels), f"part {number}")
        for member, label in zip(part, labels, strict=True):
            homes[label or default].append(member)
    return list(homes.values())


def describe(
    part: Sequence[Member], marks: Marks, by: By = By.BEST, parts: tuple[Group, ...] = ()
) -> Group:
    """The group of `part`, of which at least one member is listed."""
    listed = (each for each in part if each.is_listed)
    unlisted = tuple(each for each in part if not each.is_listed)
    members = sorted(listed, key=lambda each: (each.cause > 1, each.length, each.id))
    cases = [each.case for each in members if each.case]
    evidence = _evidence(members, cases, by, is_guess=bool(parts))
    if by is By.BEST and any(_label(each, marks) for each in part):
        text = f"set by a merge or split; {evidence.text}"
        evidence = replace(evidence, basis=Basis.USER, text=text, certainty=Certainty.DECIDED)
    if len(members) == 1:
        evidence = replace(evidence, confidence=Confidence.SINGLE, certainty=Certainty.SINGLE)
    tags = Counter(tag for case in cases for tag in tags_of(case))
    return Group(
        members=tuple(members),
        unlisted=unlisted,
        parts=parts,
        evidence=evidence.text,
        certainty=evidence.certainty,
        basis=evidence.basis,
        confidence=evidence.confidence,
        tags=tuple(tag for tag, count in tags.items() if 2 * count >= len(members)),
        mark=mark_of([*members, *unlisted], marks),
        present=any(c.is_present for c in cases) or any(c.finding.crashes for c in members),
        regression=any(each.is_regression for each in cases),
        gap=max((each.excess for each in cases), default=0),
    )


def _evidence(
    members: Sequence[Member], cases: Sequence[Case], by: By, *, is_guess: bool
) -> Evidence:
    if not cases:
        if crash := _crash(members[0]):
            return Evidence(Basis.CRASH, Confidence.MEDIUM, crash, Certainty.SHOWN)
        return Evidence(Basis.NONE, Confidence.LOW, "no oracle fires")
    if by is By.BEST:
        return best_evidence(cases, [m.traits for m in members if m.case], is_guess=is_guess)
    return (signature_evidence if by is By.SIGNATURE else commit_evidence)(cases[0])


def _rank(group: Group) -> tuple[object, ...]:
    worth = group.impact.worth if group.impact else 0
    return (
        group.representative.finding.kind == "clean",
        group.known is not None,
        group.mark is not None,
        any(tag.demotes for tag in group.tags),
        not group.present,
        group.basis is not Basis.CRASH,
        worth < 0,  # a trade-off
        -max(worth, 0).bit_length(),
        not group.regression,
        not group.is_real_code,
        -math.floor(math.log2(max(group.gap, 1))),  # of about equal gaps, the smaller program wins
        group.representative.length,
        group.id,
    )
