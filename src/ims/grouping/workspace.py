"""Groups a workspace, and records what users decide about its groups."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ims.errors import UsageError
from ims.explain.store import fingerprinted, is_current
from ims.findings.finding import Finding
from ims.findings.inputs import stored_case
from ims.findings.marks import Mark, Marks
from ims.findings.validity import validated
from ims.findings.workspace import Workspace
from ims.grouping import By
from ims.grouping.groups import Group, Member, group_findings, group_members, without_guesses
from ims.grouping.trials import Job, Trier, cure_jobs, join_jobs
from ims.values import digest
from ims.workbench import Workbench

_NUMBERED = re.compile(r"([0-9a-f]+):([0-9]{1,4})")


def group_workspace(bench: Workbench, workspace: Workspace) -> list[Group]:
    """The ranked groups, once missing fingerprints are taken and joins are tested."""
    return _tested_groups(bench, workspace, workspace.findings())


def _tested_groups(
    bench: Workbench, workspace: Workspace, findings: Iterable[Finding]
) -> list[Group]:
    marks, trier = workspace.marks(), Trier(bench, workspace)
    causes = {each.id: Member.all_of(each) for each in fingerprinted(bench, workspace, findings)}

    def learns_from(jobs: Iterable[Job]) -> bool:
        changed = trier.run(jobs)
        causes.update((each.id, Member.all_of(each)) for each in changed)
        return bool(changed)

    while True:
        members = [member for each in causes.values() for member in each]
        further = (m.case for m in members if m.case and m.cause > 1 and not is_current(m.case))
        cases = ((m.case, m.traits) for m in members if m.case and not m.is_invalid)
        if not (learns_from((case, {}) for case in further) or learns_from(cure_jobs(cases))):
            groups = group_members(causes.values(), marks)
            if not learns_from(join_jobs([m.case for m in g.members if m.case] for g in groups)):
                return groups


def fair_groups(bench: Workbench, workspace: Workspace, by: By = By.BEST) -> list[Group]:
    """The ranked groups without invalid programs. For `By.BEST`, all are validated first."""
    findings = list(workspace.findings())
    if by is By.BEST:
        groups = _tested_groups(bench, workspace, validated(bench, workspace, findings))
    else:
        groups = group_findings(findings, workspace.marks(), by)
    if invalid := {group.id for group in groups if group.representative.is_invalid}:
        bench.progress.note(f"Left out as no fair tests: {len(invalid)}. See which: ims list")
    return [group for group in groups if group.id not in invalid]


def named_cause(workspace: Workspace, name: str) -> Member:
    """The main cause of the finding that `name` means or, for ID:2, its second."""
    numbered = _NUMBERED.fullmatch(name)
    finding = stored_case(workspace, numbered[1] if numbered else name)
    causes = {each.cause: each for each in Member.all_of(finding)}
    if (number := int(numbered[2]) if numbered else 1) not in causes:
        raise UsageError(f"{finding.id} has no cause {number}.", "See the groups with: ims group")
    return causes[number]


def numbered_cause(workspace: Workspace, name: str) -> Member | None:
    """The cause that `name` means, if it has a number."""
    is_numbered = _NUMBERED.fullmatch(name) and not Path(name).exists()
    return named_cause(workspace, name) if is_numbered else None


def groups_holding(groups: Iterable[Group], ids: Sequence[str]) -> list[Group]:
    """`ids` are those of members, so a finding's own id means its main cause."""
    return [group for group in groups if any(member.id in ids for member in group.members)]


def parts_holding(groups: Iterable[Group], ids: Sequence[str]) -> list[Group]:
    """What a decision on `ids` covers, which is not what is only guessed to go with them."""
    return groups_holding(without_guesses(groups), ids)


def set_mark(workspace: Workspace, groups: Sequence[Group], mark: Mark) -> None:
    """Every member gets it, so that it outlives any one of them and any regrouping."""
    marked: dict[str, Mark] = {}
    for group in groups:
        old = group.mark or mark
        kept = replace(mark, url=mark.url or old.url, note=mark.note or old.note)
        marked |= dict.fromkeys(_keys(group), kept)
    workspace.update_marks(lambda marks: replace(marks, marked=marks.marked | marked))


def merge(workspace: Workspace, groups: Sequence[Group], ids: Sequence[str]) -> None:
    """Make one group of those that hold `ids`. Given one member of a guess, confirm all of it."""
    parts = parts_holding(groups, ids)
    groups = parts if len(parts) > 1 else without_guesses(groups)
    if len(groups) < 2:
        raise UsageError("these findings are in one group already.", "See: ims group")
    placed = _together(_keys(*groups))
    workspace.update_marks(lambda marks: replace(marks, placed=marks.placed | placed))


def split(workspace: Workspace, groups: Sequence[Group], ids: Sequence[str]) -> None:
    """Move the members out of `groups` into one of their own, which starts without a mark."""
    members = (member for group in groups for member in _members(group) if member.id in ids)
    leaving = {key for member in members for key in member.keys}
    if not all(_keys(group) - leaving for group in groups):
        raise UsageError(
            "that would leave nothing in the group.", "Name only the findings that do not belong."
        )
    groups = parts_holding(groups, ids)
    staying = [_keys(group) - leaving for group in groups]
    placed = {key: label for keys in (leaving, *staying) for key, label in _together(keys).items()}
    # Members that joined after the marking have no mark of their own.
    kept = {each: group.mark for group in groups for each in _keys(group) if group.mark}

    def change(marks: Marks) -> Marks:
        marked = {key: mark for key, mark in (kept | marks.marked).items() if key not in leaving}
        return replace(marks, marked=marked, placed=marks.placed | placed)

    workspace.update_marks(change)


def clear(workspace: Workspace, groups: Sequence[Group]) -> None:
    keys = _keys(*groups)

    def change(marks: Marks) -> Marks:
        return Marks(
            marked={key: mark for key, mark in marks.marked.items() if key not in keys},
            placed={key: label for key, label in marks.placed.items() if key not in keys},
        )

    workspace.update_marks(change)


def _members(group: Group) -> tuple[Member, ...]:
    return (*group.members, *group.unlisted)


def _keys(*groups: Group) -> set[str]:
    return {key for group in groups for member in _members(group) for key in member.keys}


def _together(keys: set[str]) -> dict[str, str]:
    return dict.fromkeys(keys, digest(*sorted(keys))[:8])
