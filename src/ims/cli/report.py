"""`ims report` and `ims triage`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ims.cli.options import COMPILING, Invocation, option, takes
from ims.cli.terminal import Terminal, plain, table
from ims.text import counted

if TYPE_CHECKING:
    from ims.results import TriageOutput
    from ims.triage import Triaged

_Id = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="A finding's id, or the file it came from.")
]


@takes(
    option("--html", Path, "FILE", "Write one page on the whole workspace."),
    option("--output -o", Path, "DIR", "Not into the finding's own folder."),
    option("--gap", str, "KEY", "Exactly this gap, as `ims show` and the page name it."),
    *(*COMPILING, "oracle", "compiler", "function", "corpus"),
)
def command(name: _Id = None, *, run: Invocation) -> None:
    """Write a bug report with its repro.sh and a test, or a page on all findings. Nothing is filed.

    Example: ims report 3fa9c1
    """
    result, terminal = run.session.report(name, **run.options), run.terminal
    if name:
        report = result._report
        if not terminal.as_json:
            terminal.show(report.text)
        for caution in result.cautions:
            terminal.note(caution)
        destination = " at ".join(filter(None, (report.tracker.name, report.tracker.url)))
        beside = " and ".join(each.name for each in (result.repro, result.test) if each)
        terminal.note(f"Wrote {result.file} with {beside} beside it, for {destination}")
    if html := run.options["html"]:
        terminal.note(f"Wrote {html}, with {counted(result.groups, 'group')}.")
    run.give(result)


@takes(
    option("--bisect", bool, "", "Bisect each regression, which builds compilers."),
    option("--top", int, "N", "Only work on the N best groups.", min=1),
    option("--releases", str, "WHICH", "As for `ims screen`.", "default"),
    option("--time", str, "TIME", "For a reduction.", "10m"),
    *(*COMPILING, "builder", "scheduler", "corpus"),
)
def triage(*, run: Invocation) -> None:
    """Screen, group, reduce and report the whole workspace, skipping what is done.

    Example: ims generate --time 1h && ims triage
    """
    result = run.session.triage(**run.options)
    for problem in result.problems:
        run.terminal.note(problem)
    run.give(result, _show_triage)


def _show_triage(terminal: Terminal, result: "TriageOutput") -> None:
    figures = ["in group", "gap", "real code"]
    rows = table("case", "in group", "compiler", *figures[1:], "releases", "report", right=figures)
    for each in result.groups:
        rows.add_row(*map(plain, _cells(each._triaged)))
    terminal.show(rows if result.groups else "No finding shows a violation.")
    if result.invalid:
        terminal.show(f"Left out as invalid programs: {len(result.invalid)}")
    terminal.show("", f"Overview: {result.html}")
    if first := next((each for each in result.groups if each.report), None):
        terminal.note(f"Next: ims report {first._triaged.member.id}")


def _cells(triaged: "Triaged") -> tuple[str, ...]:
    from ims.findings.history import history_in_words

    group, member = triaged.group, triaged.member
    if member.case:
        series = member.case.series
        sizes = str(group.gap), str(group.impact.worth) if group.impact else ""
        found = (f"{series.compiler} {series.oracle}", *sizes, history_in_words(series))
    else:
        found = (member.finding.crashes[0].toolchain, "", "", "crash")
    state = "new" if "report" in triaged.done else "unchanged" if triaged.report else ""
    doubts = "".join(f", {tag.name}" for tag in group.tags) + ", known" * bool(group.known)
    return (
        member.id,
        str(len(group.members)),
        *found,
        (str(group.mark or state) + doubts).lstrip(", "),
    )
