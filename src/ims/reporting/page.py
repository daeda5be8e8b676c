"""One page on a whole workspace. It holds its data as JSON, and draws only what is in view."""

import base64
import hashlib
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ims.compilers import is_release
from ims.errors import ImsError
from ims.findings.case import Case, cases_of
from ims.findings.finding import Crash, Finding, Pair, ReleaseSizes, release_order
from ims.findings.history import ChangeKind, fix_in_words, history_in_words
from ims.findings.marks import Mark, Marks
from ims.findings.outputs import OutputWriter, numbered
from ims.findings.validity import require_fair, validated
from ims.findings.workspace import Workspace
from ims.grouping.groups import Group, Member, group_findings, mark_of
from ims.grouping.tags import tags_of
from ims.oracles.plan import Request
from ims.reporting.commands import anonymous
from ims.reporting.excerpts import excerpt, steps
from ims.reporting.outputs import as_reported, outputs_of
from ims.reporting.rendering import asset, render
from ims.reporting.report import current_report, report_on, size_report
from ims.reporting.wording import Wording, commit_name
from ims.text import to_json, to_text
from ims.values import Oracle, Source, Verdict, short_version, version_numbers
from ims.workbench import Workbench

Json = dict[str, object]
Newest = dict[tuple[str, str], str]  # the version of each compiler and target

_PAGE = "report.html"
# A report takes a few hundred compiles, so the page writes few itself, and none on a long program.
_GROUPS_WITH_REPORTS = 10
_LONGEST_REPORTED = 4000  # characters


@dataclass(frozen=True, eq=False)
class _View:
    """What the page can open: one gap of a program, or its crash on one compiler."""

    member: Member  # the row that it is listed in
    subject: Case | Crash
    mark: Mark | None

    @property
    def compiler(self) -> str:
        subject = self.subject
        return subject.series.compiler if isinstance(subject, Case) else _compiler_of(subject)

    @property
    def setting(self) -> tuple[str, str]:
        return self.compiler, self.subject.series.target if isinstance(self.subject, Case) else ""


def write_page(bench: Workbench, workspace: Workspace, path: Path) -> int:
    """Write the page where the user said, and return the number of groups."""
    page, groups = _page(bench, workspace, _GROUPS_WITH_REPORTS)
    OutputWriter(workspace, "page").write({path: page})
    return groups


def store_page(bench: Workbench, workspace: Workspace) -> Path:
    """Write the page into the workspace, beside any that was edited. It adds no reports."""
    page, _ = _page(bench, workspace, 0)
    writer, usual = OutputWriter(workspace, "page"), workspace.root / _PAGE
    with workspace.lock():
        path = next(each for each in numbered(usual) if writer.may_replace(each, page))
        writer.write({path: page})
    if path != usual:
        writer.note_kept(usual, path)
    return path


def _page(bench: Workbench, workspace: Workspace, reported_groups: int) -> tuple[bytes, int]:
    """With the number of groups. They rest on the fingerprints that are already taken."""
    findings, marks = validated(bench, workspace, list(workspace.findings())), workspace.marks()
    shown = {each.id: each for each in findings if Member.of(each).is_reportable}
    groups = group_findings(shown.values(), marks)
    rows = _rows(groups, marks)
    views = [view for row in rows.values() for view in row]
    newest = _newest_releases(bench, views)
    reports = {view: _stored_report(workspace, view) for view in views}
    for group in [each for each in groups if each.mark is None][:reported_groups]:
        leads = [rows[member.id][0] for member in group.members]
        if not any(map(reports.get, leads)) and (short := list(filter(_is_short, leads))):
            lead = next((each for each in short if _is_present(each)), short[0])
            reports[lead] = _new_report(bench, workspace, lead)
    details = {}
    with bench.progress.task("Disassembling", len(views)) as task:
        described = bench.pool.map(lambda view: _described(bench, view, newest), views)
        for view, description in zip(views, described, strict=True):
            details[view] = description | {"report": reports[view]}
            task.advance()
    data = {
        "workspace": anonymous(str(workspace.root.absolute())),
        "groups": [_group(group) for group in groups],
        "programs": {name: _program(finding) for name, finding in shown.items()},
        "cases": {name: [details[view] for view in row] for name, row in rows.items()},
        "left_out": [_left_out(each) for each in findings if each.id not in shown],
    }
    script, style = asset("page.js"), asset("page.css")
    page = render(
        "page.html",
        name=workspace.root.absolute().name,
        # Without "<", no text in the data can end its element.
        data=to_json(data).decode().replace("<", "\\u003c"),
        script=script,
        style=style,
        script_hash=_content_hash(script),
        style_hash=_content_hash(style),
    )
    return page.encode(errors="replace"), len(groups)


def _content_hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _rows(groups: Sequence[Group], marks: Marks) -> dict[str, list[_View]]:
    """By member, its own view first. Every fair gap of a program is in one of its rows."""
    rows: dict[str, list[_View]] = {}
    own: dict[str, list[_View]] = {}  # by finding
    for member, mark in ((each, group.mark) for group in groups for each in group.members):
        view = _View(member, member.case or _crashes(member.finding)[0], mark)
        rows[member.id] = [view]
        own.setdefault(member.finding.id, []).append(view)
    for views in own.values():
        views.sort(key=lambda each: each.member.cause)
        for other in _other_views(views, marks):
            rows[other.member.id].append(other)
    return rows


def _other_views(listed: Sequence[_View], marks: Marks) -> Iterator[_View]:
    """A group's mark covers the other oracles of its compiler, but no other compiler."""
    main = listed[0].member
    for crash in _crashes(main.finding)[1:]:
        yield _View(main, crash, listed[0].mark)
    keys = {each.member.case.key for each in listed if each.member.case}
    for case in cases_of(main.finding):
        if case.key not in keys and not case.series.is_invalid:
            setting = (case.series.compiler, case.series.target)
            home = next((e for e in listed if e.member.case and e.setting == setting), None)
            mark = mark_of([Member(main.finding, case)], marks)
            yield _View(home.member, case, mark or home.mark) if home else _View(main, case, mark)


def _compiler_of(crash: Crash) -> str:
    return crash.toolchain.partition("@")[0]


def _crashes(finding: Finding) -> list[Crash]:
    """For each compiler the one that is reported, which is the newest."""
    by_age = sorted(finding.crashes, key=lambda each: release_order(_version_of(each)))
    return list({_compiler_of(each): each for each in by_age}.values())


def _version_of(crash: Crash) -> str:
    return crash.toolchain.partition("@")[2]


def _newest_releases(bench: Workbench, views: Sequence[_View]) -> Newest:
    """Of those that are installed or that some case was measured on. Previews do not count."""
    known: dict[tuple[str, str], set[str]] = {}
    for view in views:
        known.setdefault(view.setting, set()).update(_verdicts(view.subject))
    for setting, versions in known.items():
        with suppress(ImsError):  # its compiler or target is not known here
            versions.update(each.version for each in bench.catalog.installed(*setting))
    releases = {at: [v for v in versions if is_release(at[0], v)] for at, versions in known.items()}
    return {at: max(versions, key=version_numbers, default="") for at, versions in releases.items()}


def _verdicts(subject: Case | Crash) -> dict[str, Verdict]:
    """By version, of those that were measured."""
    if isinstance(subject, Crash):
        return {_version_of(subject): Verdict.BAD}
    rows = zip(subject.series.releases, subject.verdicts, strict=True)
    known = {row.version: verdict for row, verdict in rows if verdict is not Verdict.UNKNOWN}
    if subject.series.oracle is Oracle.VERSION:
        known[subject.gap.reference.version] = Verdict.GOOD
    return known | {subject.gap.suspect.version: Verdict.BAD}


def _is_present(view: _View) -> bool:
    return isinstance(view.subject, Crash) or view.subject.is_present


def _state(view: _View, newest: str) -> tuple[str, str]:
    """Whether it is still there: for the filter, and in words that name the release."""
    subject, verdicts = view.subject, _verdicts(view.subject)
    order = subject.series.order if isinstance(subject, Case) else release_order
    if isinstance(subject, Case) and not subject.is_present:
        if (ended := subject.ended) is None:
            return "gone", fix_in_words(subject.series) or "followed by a later gap"
        return (
            "gone",
            f"{'fixed' if ended.kind is ChangeKind.FIX else 'gone'} in {ended.after.name}",
        )
    last = max((each for each in verdicts if verdicts[each] is Verdict.BAD), key=order)
    if newest not in verdicts:
        missing = f", not measured on {short_version(newest)}" * bool(newest)
        return "unmeasured", f"seen in {short_version(last)}{missing}"
    if order(last) < order(newest):
        return "gone", f"gone in {short_version(newest)}"
    return "newest", f"still in {short_version(last)}"


def _is_short(view: _View) -> bool:
    reduction = isinstance(view.subject, Case) and view.subject.gap.reduction
    text = reduction.source if reduction else view.member.finding.source.whole_text
    return len(text) <= _LONGEST_REPORTED


def _stored_report(workspace: Workspace, view: _View) -> str:
    """Empty unless a report on this very view is up to date."""
    finding, subject = view.member.finding, view.subject
    if isinstance(subject, Crash) and len(_crashes(finding)) > 1:
        return ""  # its script does not say which crash it is on
    case = subject if isinstance(subject, Case) else None
    path = current_report(workspace.folder(finding.id), case)
    # In someone else's workspace, a link may point at one of the user's files.
    if path is None or not path.resolve().is_relative_to(workspace.folder(finding.id).resolve()):
        return ""
    return path.read_bytes().decode(errors="replace")


def _new_report(bench: Workbench, workspace: Workspace, view: _View) -> str:
    finding = view.member.finding
    try:
        if isinstance(view.subject, Case):
            report = size_report(bench, require_fair(view.subject, finding.id))
        else:
            report = report_on(bench, workspace, finding, Request(compilers=(view.compiler,)))
    except ImsError as error:
        bench.progress.note(f"The page has no report on {finding.id}: {error.message}")
        return ""
    return report.text.encode(errors="backslashreplace").decode()


def _group(group: Group) -> Json:
    return {
        "members": [member.id for member in group.members],
        "evidence": "possibly related; " * bool(group.parts) + group.evidence,
        "confidence": group.confidence,
        "impact": group.impact and group.impact.summary,
        "known": group.known,
    }


def _left_out(finding: Finding) -> Json:
    reasons = (each.validation.reason for each in finding.comparisons if each.validation)
    reason = next((f"invalid: {each}" for each in reasons), "no oracle fired")
    return {"id": finding.id, "file": finding.file, "reason": reason}


def _program(finding: Finding) -> Json:
    files, language = finding.source.files, finding.source.language
    return {
        "file": finding.file,
        "created": finding.created,
        "length": len(finding.source.text),
        "source": excerpt(finding.source, finding.baseline),
        "files": {name: excerpt(Source(to_text(data), language)) for name, data in files},
        "model": finding.origin.model if finding.origin else "",
        "credits": list(map(str, finding.origin.provenance)) if finding.origin else [],
        "steps": steps(finding.origin) if finding.origin else [],
    }


def _described(bench: Workbench, view: _View, newest: Newest) -> Json:
    subject, finding = view.subject, view.member.finding
    state, words = _state(view, newest[view.setting])
    common: Json = {"compiler": view.compiler, "state": state, "presence": words, "mark": view.mark}
    if isinstance(subject, Case):
        return common | _violation(bench, require_fair(subject, finding.id))
    return common | {
        "key": f"crash-{view.compiler}",
        "choice": shlex.join(("--compiler", view.compiler)),
        "title": f"{subject.toolchain} {subject.reason}",
        "oracle": "crash",
        "setting": view.compiler,
        "crashes": [
            {"name": f"{each.toolchain} -{each.level}", "log": each.log}
            for each in finding.crashes
            if _compiler_of(each) == view.compiler
        ],
    }


def _violation(bench: Workbench, case: Case) -> Json:
    """The outputs are the reduced program's if there is one. All else is the original's."""
    shown, series, gap = as_reported(case), case.series, case.gap
    outputs = outputs_of(bench, shown)
    wording = Wording.of(shown, *outputs)
    facts = gap.fingerprint.explanation() if gap.fingerprint else []
    for role, found in (("fixed by", gap.fix), ("first bad commit", gap.culprit)):
        if name := commit_name(found):
            subject = f": {found.commit.subject}" if found and found.commit else ""
            facts.insert(0, f"{role} {name}{subject}")
    reduced = gap.reduction and {
        "source": excerpt(shown.finding.source, shown.finding.baseline),
        "sizes": _sizes(shown, gap.reduction),
    }
    return {
        "key": case.key,
        "choice": f"--gap {case.key}",
        "title": wording.event + " (once reduced)" * bool(reduced and " byte" in wording.event),
        "oracle": series.oracle,
        "setting": replace(series, flags=series.flags * series.pinned).setting,
        "subject": series.subject,
        "regression": case.is_regression,
        "gap": case.excess,
        "sizes": _sizes(case, gap),
        "history": history_in_words(series),
        "releases": _releases(case),
        "facts": facts,
        "tags": list(tags_of(case)),
        "assurance": wording.assurance,
        "reduced": reduced,
        "outputs": [
            {
                "name": each.name,
                "bytes": each.size and shown.rule.bytes_of(each.size),
                "command": each.command.line(each.file),
                "assembly": each.assembly,
            }
            for each in outputs
        ],
    }


def _sizes(case: Case, pair: Pair) -> str:
    """Such as "57 bytes with gcc@13.3.0 -Os against 6 with gcc@12.4.0 -Os, a gap of 51"."""
    ours, theirs = map(case.rule.bytes_of, pair.sizes)
    series, unit = case.series, "bytes" + " of code and data" * case.rule.total_only
    other = {Oracle.DEAD: "without the dead code", Oracle.EQUIVALENT: f"for {series.twin}"}
    reference = other.get(series.oracle, f"with {pair.reference.name}")
    return (
        f"{ours} {unit} with {pair.suspect.name} against {theirs} {reference}, "
        f"a gap of {ours - theirs}"
    )


def _releases(case: Case) -> list[Json]:
    """A case that was never screened has its suspect's."""
    rule, gap = case.rule, case.gap
    rows = list(zip(case.series.releases, case.verdicts, strict=True))
    only = ReleaseSizes(version=gap.suspect.version, size=gap.suspect.size)
    return [
        {
            "version": each.name,
            "order": each.order,
            "bytes": each.size and rule.bytes_of(each.size),
            "reference": rule.bytes_of(each.reference_size or gap.reference.size),
            "verdict": verdict,
        }
        for each, verdict in rows or [(only, Verdict.BAD)]
    ]
