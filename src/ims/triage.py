"""The stages after generation, in order, over a workspace. Each skips what is done."""

import shlex
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path

from ims.bisect.options import BisectOptions, BisectStatus
from ims.bisect.run import bisect
from ims.compilers import COMPILERS
from ims.corpus.weighing import Weigher
from ims.errors import ImsError, UnavailableError
from ims.findings.case import ANY, best_case
from ims.findings.finding import Finding, Gap
from ims.findings.inputs import read_cases
from ims.findings.validity import require_fair, validated
from ims.findings.workspace import Workspace
from ims.grouping.groups import Group, Member, mark_of, without_guesses
from ims.grouping.workspace import group_workspace
from ims.oracles.plan import Request
from ims.reduction.choice import replayed
from ims.reduction.reduce import DEFAULT_SECONDS, reduce
from ims.reporting.page import store_page
from ims.reporting.report import current_report, report_on, size_report
from ims.screening.screen import screen
from ims.screening.selection import DEFAULT
from ims.workbench import Workbench


@dataclass(frozen=True, kw_only=True)
class Routine:
    releases: str = DEFAULT
    bisect: bool = False
    top: int | None = None  # how many groups to work on, best first
    seconds: float = DEFAULT_SECONDS  # for each reduction
    wanted: Request = ANY  # chooses among the stored comparisons


@dataclass(frozen=True, kw_only=True)
class Triaged:
    group: Group
    member: Member  # the one that stands for it
    reduced: Path | None = None
    report: Path | None = None
    done: tuple[str, ...] = ()  # the stages that this run did not skip


@dataclass(frozen=True, kw_only=True)
class TriageResult:
    groups: list[Triaged]
    invalid: list[str]  # ids of findings that validation rejected
    page: Path
    problems: list[str]  # none of which stopped the other work


def triage(bench: Workbench, workspace: Workspace, routine: Routine) -> TriageResult:
    problems: list[str] = []
    findings = validated(bench, workspace, read_cases(workspace, ()))
    chosen_findings = (each for each in findings if _chosen(Member.of(each), routine.wanted))
    if fair := [each for each in chosen_findings if not _is_rejected(each)]:
        try:
            screen(bench, workspace, fair, Request(), routine.releases)
        except UnavailableError as error:
            problems.append(f"Not screened: {error}")
    findings = validated(bench, workspace, list(workspace.findings()))
    weigher = Weigher(bench)
    found = weigher.ranked(workspace, group_workspace(bench, workspace))
    tried: set[str] = set()
    while routine.bisect and (members := _to_bisect(workspace, found, routine, tried)):
        tried |= {each.id for each in members}
        problems += [each for each in _bisect(bench, workspace, members) if each not in problems]
        found = weigher.ranked(workspace, group_workspace(bench, workspace))
    failures: dict[str, str] = {}  # Reports wait, since reduced programs may share a cure.
    while members := _to_reduce(workspace, found, routine, failures):
        failures |= _reduce(bench, workspace, members, routine)
        found = weigher.ranked(workspace, group_workspace(bench, workspace))
    problems += filter(None, failures.values())
    groups = _groups(workspace, found, routine.wanted)
    worked = {}
    chosen = _open(groups, routine)
    with bench.progress.task("Groups", len(chosen)) as task:
        for group in chosen:
            member = _spokesman(group, routine.wanted)
            done = ("reduce",) * (failures.get(member.id) == "")
            triaged = Triaged(group=group, member=member, done=done)
            worked[group.id] = _report(bench, workspace, triaged, problems)
            task.advance()
    return TriageResult(
        groups=[
            worked.get(group.id, Triaged(group=group, member=_spokesman(group, routine.wanted)))
            for group in groups
        ],
        invalid=[each.id for each in findings if _is_rejected(each)],
        page=store_page(bench, workspace),
        problems=problems,
    )


def _is_rejected(finding: Finding) -> bool:
    comparisons = finding.comparisons
    return (
        bool(comparisons) and all(each.is_invalid for each in comparisons) and not finding.crashes
    )


def _chosen(member: Member, wanted: Request) -> Member | None:
    """`member` with a case that is `wanted`, if its finding holds one."""
    if wanted == ANY or (member.case and member.case.is_wanted(wanted)):
        return member
    case = best_case(member.finding, wanted)
    is_grouped = any(each.case == case for each in Member.all_of(member.finding))
    return Member(member.finding, case) if case and member.cause == 1 and not is_grouped else None


def _groups(workspace: Workspace, found: list[Group], wanted: Request) -> list[Group]:
    """Without guesses, since the one case that is reported of a group would hide the others."""
    groups = [group for group in without_guesses(found) if _candidates(group, wanted)]
    marks = workspace.marks()

    def as_wanted(group: Group) -> Group:
        """The group's mark says nothing of a comparison that only `wanted` has picked."""
        member = _spokesman(group, wanted)
        return group if member in group.members else replace(group, mark=mark_of([member], marks))

    return list(map(as_wanted, groups))


def _candidates(group: Group, wanted: Request) -> list[Member]:
    members = (_chosen(each, wanted) for each in group.members)
    return [each for each in members if each and each.is_reportable]


def _open(groups: list[Group], routine: Routine) -> list[Group]:
    return [group for group in groups if group.mark is None][: routine.top]


def _spokesman(group: Group, wanted: Request) -> Member:
    """The representative, unless the newest release has fixed it and not another member."""
    fair = _candidates(group, wanted)
    present = (each for each in fair if each.case and each.case.is_present)
    return next(present, fair[0])


def _to_bisect(
    workspace: Workspace, found: list[Group], routine: Routine, tried: set[str]
) -> list[Member]:
    """First one regression of each group or guess, then the others.

    A search starts with the builds that exist, so it builds nothing for a member that changes at
    its group's commit, and goes on for those that do not.
    """
    chosen = {group.id for group in _open(_groups(workspace, found, routine.wanted), routine)}
    first, others = [], []
    for group in found:
        parts = (part for part in group.parts or [group] if part.id in chosen)
        members = [each for part in parts for each in _candidates(part, routine.wanted)]
        waiting = [each for each in members if each.id not in tried and _lacks_commit(each)]
        if len(waiting) == len(members):
            first += waiting[:1]
        else:
            others += waiting
    return first or others


def _lacks_commit(member: Member) -> bool:
    """A range can be narrowed. Any other result is a reason why there is no commit."""
    if not (member.case and member.case.is_regression):
        return False
    culprit = member.case.gap.culprit
    return culprit is None or culprit.status == BisectStatus.RANGE


def _bisect(bench: Workbench, workspace: Workspace, members: list[Member]) -> list[str]:
    """One search for each compiler, setting and step, so that its cases share their builds."""
    searches, problems = defaultdict(list), []
    for case in filter(None, (each.case for each in members)):
        series, step = case.series, case.regression
        if series.compiler not in COMPILERS:  # its recipe runs only when the user names it
            name = shlex.quote(series.compiler)
            problems.append(f"Not bisected. Run: ims bisect --compiler {name}")
            continue
        options = BisectOptions(
            compiler=series.compiler,
            good=step.before.version if step else None,
            bad=step.after.version if step else None,
            request=Request(flags=series.flags, target=series.target, function=series.function),
        )
        searches[options].append(case.finding)
    for options, findings in searches.items():
        try:
            bisect(bench, workspace, findings, options)
        except ImsError as error:
            problems.append(f"{options.compiler} was not bisected: {error}")
    return list(dict.fromkeys(problems))


def _to_reduce(
    workspace: Workspace, found: list[Group], routine: Routine, tried: Container[str]
) -> list[Member]:
    groups = _open(_groups(workspace, found, routine.wanted), routine)
    members = (_spokesman(group, routine.wanted) for group in groups)
    return [m for m in members if m.id not in tried and m.case and not _is_reduced(m.case.gap)]


def _reduce(
    bench: Workbench, workspace: Workspace, members: list[Member], routine: Routine
) -> dict[str, str]:
    """For each member's id, why it was not reduced. Empty if it was."""
    problems = dict.fromkeys((each.id for each in members), "")
    with bench.progress.task("Groups to reduce", len(members)) as task:
        for each in members:
            assert each.case
            try:
                done = reduce(bench, workspace, replayed(bench, each.case), seconds=routine.seconds)
                # Or the page would do it later, and so outdate the reports.
                validated(bench, workspace, [done.case.finding])
            except ImsError as error:
                problems[each.id] = f"{each.finding.id} was not reduced: {error}"
            task.advance()
    return problems


def _report(
    bench: Workbench, workspace: Workspace, triaged: Triaged, problems: list[str]
) -> Triaged:
    member = triaged.member
    finding, case = member.finding, member.case
    folder, done = workspace.folder(finding.id), list(triaged.done)
    case = case and require_fair(case, finding.id)
    report = current_report(folder, case)
    if report is None:
        try:
            written = size_report(bench, case) if case else report_on(bench, workspace, finding)
            if member.cause == 1:
                report = written.store(workspace, finding.id)
            else:
                report = written.write_to(workspace, member.folder_in(workspace))
            done.append("report")
        except ImsError as error:
            problems.append(f"{finding.id} was not reported: {error}")
    reduced = folder / case.gap.reduction.file if case and case.gap.reduction else None
    return replace(triaged, reduced=reduced, report=report, done=tuple(done))


def _is_reduced(gap: Gap) -> bool:
    """On the releases that the gap has now, since a screen may have found a newer one."""
    reduction = gap.fair_reduction
    if reduction is None:
        return False
    return reduction.finished and reduction.toolchains == gap.toolchains
