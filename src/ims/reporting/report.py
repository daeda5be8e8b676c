"""A bug report for one finding, and the script that reproduces it."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import platformdirs

from ims.compilers.compiler import Tracker
from ims.errors import UsageError
from ims.explain.reproducer import IrEvidence
from ims.findings.case import ANY, Case, best_case
from ims.findings.finding import Finding
from ims.findings.outputs import OutputWriter, numbered
from ims.findings.records import RECORD
from ims.findings.validity import require_fair, validated
from ims.findings.weight import Impact, KnownCause
from ims.findings.workspace import Workspace
from ims.grouping.groups import Member
from ims.grouping.tags import tags_of
from ims.oracles.plan import Request
from ims.reporting.commands import anonymous
from ims.reporting.evidence import ReportEvidence, evidence_of_crash, evidence_of_size
from ims.reporting.explorer import explorer_link
from ims.reporting.outputs import product_name
from ims.reporting.regression_tests import RegressionTest
from ims.reporting.rendering import plain_text, render
from ims.reporting.trackers import heading, searches, tracker_of
from ims.reporting.wording import Affected, Wording, commit_name
from ims.text import one_line, to_bytes
from ims.values import Assurance, Language, Oracle, digest
from ims.workbench import Workbench

REPRO = "repro.sh"

_SUFFIXES = (".md", ".txt")
_LONGEST_BODY = 64_000  # trackers take 65,536 characters
_LONGEST_SOURCE = 16_000
_MOST_FUNCTIONS = 5  # of real code


@dataclass(frozen=True, kw_only=True)
class Report:
    tracker: Tracker
    title: str
    fields: dict[str, str]
    body: str
    link: str  # to Compiler Explorer, or empty
    repro: str
    deciding_pass: str = ""  # as the compiler names it
    is_deliberate: bool = False  # possibly: an option that relaxes the language closes the gap
    test: RegressionTest | None = None
    impact: Impact | None = None
    known: KnownCause | None = None
    searches: tuple[str, ...] = ()  # of the tracker, for duplicates
    cautions: tuple[str, ...] = ()  # for the user, before filing

    @property
    def text(self) -> str:
        lines = (*self.fields.items(), *(("Search first", each) for each in self.searches))
        fields = (f"{name}: {one_line(value)}\n" for name, value in lines)
        return f"Title: {self.title}\n{''.join(fields)}\n{self.body}"

    def test_beside(self, report: Path) -> Path | None:
        return _test_beside(script_beside(report), self.test.suffix) if self.test else None

    def write_to(self, workspace: Workspace, folder: Path) -> Path:
        """Write the report, its script and its test there, and return the report's path."""
        return self._write(OutputWriter(workspace, "report"), folder / REPRO)

    def store(self, workspace: Workspace, finding_id: str) -> Path:
        """Write them into the finding's folder. An edited file keeps its partners."""
        writer, usual = OutputWriter(workspace, "report"), workspace.folder(finding_id) / REPRO

        def is_free(script: Path) -> bool:
            files = dict.fromkeys(_files_beside(script)) | self._files(script)
            return all(writer.may_replace(path, data) for path, data in files.items())

        with workspace.lock():
            path = self._write(writer, next(filter(is_free, numbered(usual))))
        if script_beside(path) != usual:
            writer.note_kept(next(iter(_reports_beside(usual)), usual), path)
        return path

    def _files(self, script: Path) -> dict[Path, bytes]:
        report = _report_beside(script, Path(self.tracker.template).suffix)
        files = {script: to_bytes(self.repro), report: self.text.encode(errors="backslashreplace")}
        if self.test:
            files[_test_beside(script, self.test.suffix)] = to_bytes(self.test.text)
        return files

    def _write(self, writer: OutputWriter, script: Path) -> Path:
        writer.write(files := self._files(script))
        for earlier in _files_beside(script):
            if earlier not in files:
                writer.remove(earlier)  # its script has been replaced
        return _report_beside(script, Path(self.tracker.template).suffix)


def script_beside(report: Path) -> Path:
    """The repro-2.sh of report-2.txt."""
    return report.with_name(f"{report.stem.replace('report', 'repro')}.sh")


def current_report(folder: Path, case: Case | None) -> Path | None:
    """The report on `case`, or on a crash, unless more has become known since it was written."""
    known_at = (folder / RECORD).stat().st_mtime_ns
    reports = (
        report
        for script in (*folder.glob("repro*.sh"), *folder.glob("cause-*/repro*.sh"))
        if script.is_file() and _subject_line(case).encode() in script.read_bytes()
        for report in _reports_beside(script)
    )
    newest = max(reports, key=lambda each: each.stat().st_mtime_ns, default=None)
    return newest if newest and newest.stat().st_mtime_ns >= known_at else None


def _report_beside(script: Path, suffix: str) -> Path:
    return script.with_name(script.stem.replace("repro", "report") + suffix)


def _reports_beside(script: Path) -> list[Path]:
    return [path for suffix in _SUFFIXES if (path := _report_beside(script, suffix)).is_file()]


def _test_beside(script: Path, suffix: str) -> Path:
    return script.with_name(script.stem.replace("repro", "regression-test") + suffix)


def _files_beside(script: Path) -> list[Path]:
    tests = (_test_beside(script, each.suffix) for each in Language)
    return [*_reports_beside(script), *filter(Path.is_file, tests)]


def _subject_line(case: Case | None) -> str:
    if case is None:
        return "# Written by ims for a crash."
    gap = () if case.gap.toolchains == case.series.gaps[0].toolchains else case.gap.toolchains
    return f"# Written by ims for comparison {digest(*case.series.key, *gap)[:8]}."


def report_on(
    bench: Workbench, workspace: Workspace, finding: Finding, wanted: Request = ANY
) -> Report:
    """On a crash if there is one, or else on the best of the comparisons that match."""
    specs = [bench.catalog.parse(name) for name in wanted.compilers]
    names = [spec.compiler for spec in specs]
    crashes = [c for c in finding.crashes if not names or c.toolchain.partition("@")[0] in names]
    if crashes and not (wanted.oracles or wanted.flags or wanted.target):
        return _crash_report(bench, finding, evidence_of_crash(bench, finding, crashes))
    [finding] = validated(bench, workspace, [finding])
    labels = tuple(f"{spec.compiler}@{spec.version or ''}" for spec in specs)
    if case := best_case(finding, replace(wanted, compilers=labels)):
        return size_report(bench, require_fair(case, f"finding {finding.id}"))
    raise UsageError(
        f"finding {finding.id} has no {'such ' * bool(finding.comparisons)}violation to report.",
        f"See what it holds with: ims show {finding.id}",
    )


def size_report(bench: Workbench, stored: Case) -> Report:
    with bench.progress.task("Writing the report"):
        evidence = evidence_of_size(bench, stored)
    assert evidence.case
    case, cause, (suspect, reference, *_) = evidence.case, evidence.cause, evidence.shown
    tracker, affected = tracker_of(case.series.compiler), Affected.of(case)
    wording = Wording.of(case, suspect, reference, cause, evidence.variants, evidence.impact)
    title, fields = heading(tracker, wording, case, affected, cause)
    commit = commit_name(case.gap.culprit)
    link = explorer_link(evidence.shown, case.series.target)
    body = partial(
        _body,
        tracker.template,
        evidence,
        link,
        case=case,
        reference=reference,
        wording=wording,
        affected=affected,
        variants=evidence.variants,
        product_name=product_name,
        test=evidence.test,
        known=evidence.known,
        real_functions=evidence.impact.shown_by[:_MOST_FUNCTIONS] if evidence.impact else (),
        first_bad=case.gap.culprit if commit else None,
        fix=case.gap.fix if commit_name(case.gap.fix) else None,
    )
    if len(text := body(cause=cause)) > _LONGEST_BODY:
        text = body(cause=replace(cause, code={}, ir=IrEvidence()))
    report = Report(
        tracker=tracker,
        title=one_line(title),
        fields={name: value for name, value in fields.items() if value},
        body=text,
        link=link,
        repro=_repro(bench, title, evidence, stored),
        deciding_pass=cause.deciding_pass.name if cause.deciding_pass else "",
        is_deliberate=cause.is_deliberate,
        test=evidence.test,
        impact=evidence.impact,
        known=evidence.known,
        searches=searches(tracker, (*wording.keywords, suspect.level), commit),
        cautions=tuple(_cautions(stored, evidence, affected)),
    )
    return _disclosed(report, stored.finding)


def _disclosed(report: Report, finding: Finding) -> Report:
    """`report` with credit for real code, and what its tracker asks for if a model wrote some."""
    if (origin := finding.origin) is None:
        return report
    tracker, pieces = report.tracker, (step.piece.model for step in origin.steps if step.piece)
    names = filter(None, (origin.model, *pieces) if origin.steps else ())
    # A path would name a folder of this machine.
    models = dict.fromkeys(
        Path(each).name if each.startswith(("/", "~")) else each for each in names
    )
    template = f"disclosure{Path(tracker.template).suffix}"
    text = render(template, models=models, real=origin.provenance, is_changed=bool(origin.steps))
    report = replace(report, body=report.body + text)
    if not models:
        return report
    labels = ", ".join(filter(None, (report.fields.get("Labels"), tracker.generated_label)))
    caution = f"A model wrote the program. Run it and read the report yourself. {tracker.policy}"
    return replace(
        report,
        fields=report.fields | ({"Labels": labels} if labels else {}),
        cautions=(*report.cautions, caution.strip()),
    )


def _cautions(stored: Case, evidence: ReportEvidence, affected: Affected) -> Iterator[str]:
    case, cause = evidence.case or stored, evidence.cause
    finding, reduction, validation = stored.finding, case.gap.reduction, case.series.validation
    causes = (each for each in Member.all_of(finding) if each.case and each.case.key == stored.key)
    name = next((each.id for each in causes), finding.id)
    if reduction is None:
        yield f"The program is not reduced. Run: ims reduce {name}"
    elif not reduction.finished:
        yield f"The reduction ran out of time. To go on, run: ims reduce {name}"
    if reduction and commit_name(stored.gap.culprit) and case.gap.culprit is None:
        yield (
            "It was reduced on other releases than it was bisected for, so no commit is named. "
            f"To report that commit, run: ims reduce {name}"
        )
    if affected.fixed_in:
        yield f"It no longer shows in {affected.fixed_in}, so it may have been fixed."
    elif not affected.trunk:
        screen = shlex.join(("ims", "screen", finding.id, "--compiler", case.series.compiler))
        yield f"Trunk was not tried. To add it, which may build it, run: {screen} --releases trunk"
    if evidence.known:
        yield f"It is probably known. Read this before you file another: {evidence.known.url}"
    is_real = finding.origin and finding.origin.is_mined
    if evidence.impact and not (evidence.impact.shown_by or is_real):
        yield "No real code showed it, which maintainers ask for. To try yours, add --corpus DIR."
    if option := cause.options.get("relaxation"):
        yield f"It is possibly deliberate: {option} closes the gap."
    if tracker_of(case.series.compiler).is_bugzilla and not cause.deciding_pass:
        yield "No experiment named a pass, so choose the component yourself."
    for tag in tags_of(case):
        yield f"It may be no bug: {tag.reason}."
    if validation and validation.assurance is Assurance.UNCHECKED:
        yield "The program was not validated: read it for undefined behaviour."


def _crash_report(bench: Workbench, finding: Finding, evidence: ReportEvidence) -> Report:
    [output], crash = evidence.outputs, evidence.crashes[0]
    tracker = tracker_of(output.compiler)
    message = re.sub(r"^crashed: (\S+ internal compiler error: )?", "", crash.reason)
    title = one_line(f"{tracker.crash_name} at {output.level_flag}: {message[:160]}")
    link = explorer_link(evidence.outputs, "")
    caution = (
        f"The command lacks {shlex.join(evidence.left_out)}, which might run a program or write "
        "a file. If those flags are yours, add them."
    )
    report = Report(
        tracker=tracker,
        title=title,
        fields=dict(tracker.crash_fields),
        body=_body(tracker.crash_template, evidence, link, crashes=evidence.crashes),
        link=link,
        repro=_repro(bench, title, evidence),
        searches=searches(tracker, sorted(re.findall(r"[A-Za-z_]\w+", message), key=len)[::-1]),
        cautions=(caution,) if evidence.left_out else (),
    )
    return _disclosed(report, finding)


def _program_files(evidence: ReportEvidence) -> dict[str, bytes]:
    sources = {each.file: each.source.data for each in evidence.outputs}
    return sources | {name: data for each in evidence.outputs for name, data in each.source.files}


def _body(template: str, evidence: ReportEvidence, link: str, **values: object) -> str:
    files = _program_files(evidence)
    is_long = len(evidence.outputs[0].source.whole_text) > _LONGEST_SOURCE
    text = render(
        template,
        outputs=evidence.shown,
        suspect=evidence.shown[0],
        sources={name: None if is_long else plain_text(data) for name, data in files.items()},
        versions=evidence.versions,
        link=link,
        **values,
    )
    return text.strip() + "\n"


def _repro(bench: Workbench, title: str, evidence: ReportEvidence, case: Case | None = None) -> str:
    series, cache = evidence.case.series if evidence.case else None, bench.settings.cache_dir
    usual_cache = Path(os.environ.get("IMS_CACHE_DIR") or platformdirs.user_cache_path("ims"))
    return render(
        REPRO,
        title=title,
        outputs=evidence.outputs,
        files=_program_files(evidence),
        subject_line=_subject_line(case),
        rule=series and series.rule,
        threshold=series.rule.threshold if series and series.oracle is not Oracle.DEAD else 0,
        anonymous=partial(anonymous, cache=cache),
        configured_cache=anonymous(str(cache)) if cache != usual_cache else "",
        python=anonymous(sys.executable),
    )
