"""`Session` has a method for each command. A stage is imported when it is first used."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from ims import cluster, results
from ims import keywords as kw
from ims.call import Call, request_from
from ims.compilers.compiler import asks_for_lto
from ims.config import MODEL_SETTINGS, Settings, load_settings
from ims.errors import ImsError, UsageError, explaining_failures
from ims.execution.scope import new_scope
from ims.findings.case import lead_case
from ims.findings.files import FileFinder
from ims.findings.inputs import stored_case
from ims.findings.marks import Mark, Status
from ims.findings.workspace import Workspace
from ims.grouping import By
from ims.keywords import (
    ComparingCase,
    Compiling,
    File,
    General,
    Generating,
    JudgingCase,
    Time,
    Weighing,
    Words,
)
from ims.oracles.plan import Request, experiments_on, level_for, require_language
from ims.oracles.rule import Rule
from ims.oracles.standards import with_standard
from ims.progress import Progress
from ims.syntax.reading import folder_of, read_source
from ims.text import to_bytes
from ims.toolchains.toolchain import Compilation
from ims.values import Program, Size
from ims.workbench import Workbench, open_workbench

if TYPE_CHECKING:
    from ims.generation.state import CampaignState

_SETTINGS = {each.name for each in fields(Settings)}


class Session:
    """The commands of `ims`, for Python. It prints nothing and asks nothing.

        with ims.Session(workspace="findings", yes=True) as session:
            result = session.screen("case.c", compiler="gcc", releases="12..15")
            print(result.cases[0].signature)

    Files are positional, options are keywords named like the flags, and a result has the keys of
    the command's JSON as attributes. `yes` agrees to downloads and builds, and `settings` are
    those of `ims.toml`. Each call has threads and processes of its own, and ends them.
    """

    def __init__(
        self,
        workspace: File | None = None,
        *,
        yes: bool = False,
        _progress: Progress | None = None,
        **settings: object,
    ) -> None:
        _require_known(settings, _SETTINGS)
        self.notes: list[str] = []  # what the commands say on standard error
        self._progress, self._is_closed = _progress, False
        self._given = _without_none({"workspace": workspace, **settings})
        if self._given:  # so that a mistake shows at once, and `chdir` moves no folder
            with explaining_failures():
                checked = load_settings(unused=_SETTINGS, **self._given)
            folders = self._given.keys() & {"workspace", "cache_dir"}
            self._given |= {name: getattr(checked, name) for name in folders}
        self._given["yes"] = yes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True

    def measure(
        self,
        file: File,
        toolchain: str,
        *,
        level: str | None = None,
        language: str | None = None,
        **options: Unpack[Compiling],
    ) -> Size:
        """The size of `file` under `toolchain`. Raises ImsError where there is none."""
        from ims.oracles.check import unmeasurable

        path, toolchain = Path(kw.word("file", file)), kw.word("toolchain", toolchain)
        own = {"compiler": toolchain, "level": level, "language": language}
        with self._call(options, Compiling, ("workspace", *MODEL_SETTINGS), **own) as call:
            bench, request, source = call.bench, call.request, read_source(path, call.language)
            found = bench.catalog.resolve(toolchain, source.language, request.target)
            require_language(found, source.language)
            [source] = FileFinder(bench, request).completed([(source, folder_of(path))])
            level = level_for(bench, request.level, found)
            given = Compilation(source=source, toolchain=found, level=level, flags=request.flags)
            program = with_standard(Program(source), bench.measure_all([given]), bench.measure_all)
            measurement = bench.measurer.measure(replace(given, source=program.source))
        if failure := measurement.failure:
            raise unmeasurable(f"{path}: {found.label} {failure.reason}", failure.kind)
        assert measurement.size
        return measurement.size

    def check(
        self,
        file: File,
        *,
        baseline: File | None = None,
        disassemble: bool = False,
        **options: Unpack[ComparingCase],
    ) -> results.CheckOutput:
        """Judge one program with every oracle, and validate what fires."""
        from ims.oracles.check import check
        from ims.validation import Validator

        with self._call(options, ComparingCase) as call:
            bench, request, finding = call.bench, call.request, call.read(file, baseline)
            if (stored := finding.comparisons) and request == Request():
                if call.given.keys() & {"threshold", "min_bytes"}:
                    stored = tuple(replace(each, rule=Rule.of(bench.settings)) for each in stored)
                experiments = [lead_case(finding, s).experiment(bench.catalog) for s in stored]
            else:
                experiments = experiments_on(bench, finding.program, request, newest=True)
            result = results.CheckOutput(check(bench, experiments, Validator(bench), request))
            for each in result.violations if disassemble else ():
                each.listing = _listing(bench, each._judgement.suspect.compilation)
                each.reference_listing = _listing(bench, each._judgement.reference.compilation)
            return result

    def screen(
        self,
        *files: File,
        releases: Words = "default",
        build: str | None = None,
        artifact: File | None = None,
        compile_commands: File | None = None,
        image: File | None = None,
        findings: int = 3,
        no_workarounds: bool = False,
        flash_budget: int | str | None = None,
        markdown: File | None = None,
        **options: Unpack[ComparingCase],
    ) -> results.ScreenOutput:
        """Compile cases with many releases. Without files, the whole workspace."""
        from ims.screening.screen import screen

        releases = ",".join(kw.words("releases", releases))
        with self._call(options, ComparingCase, build=build) as call:
            bench, workspace = call.bench, call.workspace
            if project := call.project(files, build, artifact, compile_commands, image, findings):
                from ims.projects.summary import screen_and_summarize

                project = replace(
                    project,
                    releases=releases,
                    workarounds=not no_workarounds,
                    flash_budget=kw.size("flash_budget", flash_budget),
                    markdown=kw.optional_path("markdown", markdown),
                )
                screens = screen_and_summarize(bench, workspace, project)
                return results.ScreenOutput(bench.measurer.compiles, screens)
            if markdown or flash_budget:
                raise UsageError(
                    "--markdown and --flash-budget are for a project.",
                    "Add --build CMD --artifact PATH.",
                )
            result = screen(
                bench,
                workspace,
                call.read_all(files),
                call.request,
                releases,
                kw.words("file", files),
            )
            first = result.files[0]
            if first.failure and all(each.failure and not each.crashes for each in result.files):
                from ims.oracles.check import unmeasurable

                raise unmeasurable(f"{first.file}: {first.failure.reason}", first.failure.kind)
            return results.ScreenOutput(bench.measurer.compiles, result)

    def bisect(
        self,
        *files: File,
        compiler: str,
        good: str | None = None,
        bad: str | None = None,
        find_fix: bool = False,
        skip: Words | None = None,
        script: File | None = None,
        repo: File | None = None,
        dry_run: bool = False,
        no_build: bool = False,
        build: str | None = None,
        artifact: File | None = None,
        compile_commands: File | None = None,
        image: File | None = None,
        findings: int = 3,
        **options: Unpack[JudgingCase],
    ) -> results.BisectOutput:
        """Find the commit that made each case larger. Without files, the whole workspace."""
        from ims.bisect.options import BisectOptions
        from ims.bisect.run import bisect
        from ims.projects.screen import project_findings
        from ims.toolchains.commits import spellings_of

        asked = BisectOptions(
            compiler=kw.word("compiler", compiler),
            good=kw.optional_word("good", good),
            bad=kw.optional_word("bad", bad),
            skip=kw.words("skip", skip),
            script=kw.optional_word("script", script),
            find_fix=find_fix,
            no_build=no_build,
            dry_run=dry_run,
        )
        repos = dict.fromkeys(spellings_of(compiler), kw.word("repo", repo)) if repo else None
        with self._call(options, JudgingCase, repos=repos, build=build) as call:
            bench, workspace = call.bench, call.workspace
            if project := call.project(files, build, artifact, compile_commands, image, findings):
                cases = project_findings(  # which carry their own flags
                    bench, workspace, project, compiler, (good, bad), may_build=asked.may_build
                )
            else:
                asked = replace(asked, request=call.request)
                cases = call.read_all(files) if files or not script else []
            result = bisect(bench, workspace, cases, asked)
        failure = result.failure(named=bool(files or script or project))
        output = results.BisectOutput(result, dry_run, failure)
        if failure:
            failure.result = output
            raise failure
        return output

    def group(self, *, by: str = "best", **options: Unpack[Weighing]) -> results.GroupOutput:
        """Group the findings by cause, those that most deserve a report first."""
        from ims.corpus.weighing import Weigher
        from ims.grouping.workspace import fair_groups

        by = kw.choice("by", by, By)
        with self._call(options, Weighing) as call:
            wanted, groups = call.request, fair_groups(call.bench, call.workspace, by)
            if by is By.BEST:
                groups = Weigher(call.bench).ranked(call.workspace, groups)
            groups = [each for each in groups if each.is_compiled_with(wanted.flags, wanted.target)]
            return results.GroupOutput(by, call.bench.measurer.compiles, groups, call.workspace)

    def mark(
        self,
        action: Literal["reported", "ignored", "merge", "split", "clear"],
        *ids: File,
        url: str = "",
        note: str = "",
        **options: Unpack[General],
    ) -> results.MarkOutput:
        """Record a decision on the groups that hold `ids`, and give them as they then are."""
        from ims.grouping import workspace as grouping

        if action not in (actions := (*Status, "merge", "split", "clear")):
            raise kw.refusal("the action", action, f"one of {', '.join(actions)}")
        if not ids:
            raise UsageError("mark needs a finding's id.", "See the groups with: ims group")
        with self._call(options, General) as call:
            bench, workspace = call.bench, call.workspace
            named = [grouping.named_cause(workspace, each).id for each in kw.words("id", ids)]
            groups = grouping.groups_holding(grouping.group_workspace(bench, workspace), named)
            if action == "merge":
                grouping.merge(workspace, groups, named)
            elif action == "split":
                grouping.split(workspace, groups, named)
            elif action == "clear":
                grouping.clear(workspace, grouping.parts_holding(groups, named))
            else:
                mark = Mark(
                    status=Status(action), url=kw.word("url", url), note=kw.word("note", note)
                )
                grouping.set_mark(workspace, grouping.parts_holding(groups, named), mark)
            groups = grouping.groups_holding(grouping.group_workspace(bench, workspace), named)
            return results.MarkOutput(groups, workspace)

    def reduce(
        self,
        file: File,
        *,
        baseline: File | None = None,
        output: File | None = None,
        with_: str = "syntax",
        script: File | None = None,
        time: Time = "10m",
        **options: Unpack[ComparingCase],
    ) -> results.ReduceOutput:
        """Shrink a case while it fails for the same cause. The original is kept."""
        from ims.findings.outputs import OutputWriter
        from ims.findings.records import FILES
        from ims.findings.validity import fair_case_with_key
        from ims.reduction import destinations
        from ims.reduction.choice import choose, replayed
        from ims.reduction.cvise import by_cvise, find_cvise
        from ims.reduction.goal import goal_for
        from ims.reduction.reduce import by_syntax, reduce
        from ims.reduction.script import script_for

        output, script = kw.optional_path("output", output), kw.optional_path("script", script)
        limit, is_cvise = (
            kw.seconds("time", time),
            kw.choice("with_", with_, kw.Reducer) is kw.Reducer.CVISE,
        )
        with self._call(options, ComparingCase) as call:
            if is_cvise:
                find_cvise()
            bench, workspace = call.bench, call.workspace
            named = call.numbered_cause(file, has_options=bool(baseline))
            original = named.finding if named else call.read(file, baseline)
            twin = destinations.baseline_path(output) if output and original.baseline else None
            given = [Path(each) for each in (file, baseline) if each]
            for destination in filter(None, (output, twin, script)):
                destinations.require_harmless(destination, workspace, original, given)
            if named and named.case:
                case = fair_case_with_key(bench, workspace, original, named.case.key)
                subject = replayed(bench, case)
            else:
                subject = choose(bench, workspace, original, call.request)
            finding = subject.case.finding
            if script:
                is_given = finding.id == original.id and given[0].is_file()
                path = given[0] if is_given else workspace.source_path(finding)
                goal = goal_for(bench, subject, subject.experiment.program)
                text = script_for(bench, goal, path.name)
                OutputWriter(workspace, "test script").write({script: to_bytes(text)})
                result = results.ReduceOutput(finding, path)
                result.script = script
                return result
            writer = destinations.program_writer(workspace, finding)
            for each in filter(None, (output, twin if subject.case.program.baseline else None)):
                writer.require_replaceable(each)  # before the search, which takes minutes
            reduced = reduce(bench, workspace, subject, by_cvise if is_cvise else by_syntax, limit)
            if output:
                writer.write(destinations.program_files(output, reduced.reduction))
            folder = workspace.folder(reduced.case.finding.id)
            path = output or folder / reduced.reduction.file
            result = results.ReduceOutput(reduced.case.finding, path)
            result._add(reduced, original.source, folder / FILES, bench.measurer.compiles)
            return result

    def report(
        self,
        id: File | None = None,
        *,
        html: File | None = None,
        output: File | None = None,
        oracle: Words | None = None,
        compiler: Words | None = None,
        function: str | None = None,
        gap: str | None = None,
        **options: Unpack[Weighing],
    ) -> results.ReportOutput:
        """Write a bug report with its repro.sh and a test, or a page on all findings."""
        from ims.findings.validity import fair_case_with_key
        from ims.reporting.page import write_page
        from ims.reporting.report import report_on, script_beside, size_report

        html, output = kw.optional_path("html", html), kw.optional_path("output", output)
        with self._call(
            options, Weighing, oracle=oracle, compiler=compiler, function=function
        ) as call:
            if not (id or html):
                raise UsageError(
                    "report needs a finding's id, or --html FILE for a page on all of them.",
                    "See which findings deserve a report with: ims group",
                )
            if gap and (not id or call.request != Request()):
                raise UsageError(
                    "--gap needs a finding's id, and no other option that chooses a comparison.",
                    "Try: ims report ID --gap KEY, with a key that `ims show ID` gives.",
                )
            if html and html.is_dir():
                raise UsageError(f"{html} is a folder.", f"Try: --html {html / 'report.html'}")
            if output and output.is_file():
                raise UsageError(f"{output} is a file.", "Give --output a folder.")
            result, workspace = results.ReportOutput(), call.workspace
            if id:
                named = call.numbered_cause(id, has_options=bool(gap))
                finding = named.finding if named else stored_case(workspace, kw.word("id", id))
                if named and named.case:
                    gap = named.case.key
                    output = output or (named.folder_in(workspace) if named.cause > 1 else None)
                if gap:
                    case = fair_case_with_key(call.bench, workspace, finding, kw.word("gap", gap))
                    made = size_report(call.bench, case)
                else:
                    made = report_on(call.bench, workspace, finding, call.request)
                path = (
                    made.write_to(workspace, output)
                    if output
                    else made.store(workspace, finding.id)
                )
                result._add(finding, made, path, script_beside(path))
            if html:
                result.html, result.groups = html, write_page(call.bench, workspace, html)
            return result

    def triage(
        self,
        *,
        bisect: bool = False,
        top: int | None = None,
        releases: Words = "default",
        time: Time = "10m",
        **options: Unpack[Weighing],
    ) -> results.TriageOutput:
        """Screen, group, reduce and report the whole workspace, skipping what is done."""
        from ims.triage import Routine, triage

        with self._call(options, Weighing) as call:
            routine = Routine(
                releases=",".join(kw.words("releases", releases)),
                bisect=bisect,
                top=kw.count("top", top),
                seconds=kw.seconds("time", time),
                wanted=call.request,
            )
            result = triage(call.bench, call.workspace, routine)
            return results.TriageOutput(result, call.bench.measurer.compiles)

    def generate(
        self,
        *,
        model: File | None = None,
        base_url: str | None = None,
        concurrency: int | None = None,
        model_timeout: Time = "5m",
        strategy: str = "guided",
        instructions: File | None = None,
        seed_file: File | Sequence[File] | None = None,
        seed: int | None = None,
        steps: int | None = None,
        time: Time | None = None,
        programs: int | None = None,
        findings: int | None = None,
        max_tokens: int | None = None,
        _watch: Callable[["CampaignState"], None] = lambda _: None,
        **options: Unpack[Generating],
    ) -> results.GenerateOutput:
        """Have a model grow programs, and keep those that a compiler makes too large.

        Ctrl-C ends it in good order: the result's `stopped_by` is then "interrupted".
        """
        from ims.generation.campaign import Campaign, generate
        from ims.generation.instructions import load_instructions
        from ims.generation.state import CampaignBudget

        budget = CampaignBudget(
            seconds=None if time is None else kw.seconds("time", time),
            programs=kw.count("programs", programs),
            findings=kw.count("findings", findings),
            tokens=kw.count("max_tokens", max_tokens),
        )
        seed, model = kw.count("seed", seed, least=-math.inf), kw.optional_word("model", model)
        with self._call(options, Generating, (), model=model, base_url=base_url) as call:
            campaign = Campaign(
                language=call.language,
                request=call.request,
                strategy=kw.choice("strategy", strategy, kw.Strategy),
                budget=budget,
                instructions=load_instructions(kw.optional_path("instructions", instructions)),
                seed_files=tuple(map(Path, kw.words("seed_file", seed_file))),
                random_seed=random.getrandbits(31) if seed is None else seed,
                step_limit=kw.count("steps", steps),
                concurrency=kw.count("concurrency", concurrency, most=256),
                model_timeout=kw.seconds("model_timeout", model_timeout),
            )
            state = generate(call.bench, call.workspace, campaign, _watch)
            result = results.GenerateOutput(state, strategy, campaign.random_seed)
            if isinstance(state.error, ImsError):
                state.error.result = result
            if state.error:
                raise state.error
            return result

    def list(self, **options: Unpack[General]) -> results.ListOutput:
        """The findings in the workspace, oldest first."""
        with self._call(options, General) as call:
            return results.ListOutput(call.workspace)

    def show(self, id: File, **options: Unpack[General]) -> results.ShowOutput:
        """One finding: its source, sizes, cause, group and history."""
        from ims.explain.store import fingerprinted
        from ims.grouping.groups import group_findings
        from ims.grouping.workspace import groups_holding, named_cause

        with self._call(options, General) as call:
            workspace = call.workspace
            cause = named_cause(workspace, kw.word("id", id))
            [finding] = fingerprinted(call.bench, workspace, [cause.finding], every_compiler=True)
            groups = group_findings(workspace.findings(), workspace.marks())
            [group] = groups_holding(groups, [cause.id])
            return results.ShowOutput(finding, group, workspace)

    @contextmanager
    def _call(
        self,
        options: Mapping[str, object],
        known: Any,
        unused: Sequence[str] = MODEL_SETTINGS,
        **own: object,
    ) -> Iterator[Call]:
        """`options` are of the TypedDict `known`. `ims.toml` needs no trust for `unused` ones."""
        _require_known(options, known.__optional_keys__)
        if self._is_closed:
            raise UsageError("this session is closed.", "Open another with ims.Session().")
        given = self._given | _without_none({**options, **own})
        progress = self._progress or _Unattended(bool(given["yes"]), self.notes)
        flags = {name: value for name, value in given.items() if name in _SETTINGS}
        with explaining_failures(), new_scope():
            settings = load_settings(progress.confirm_trust, unused=unused, **flags)
            with open_workbench(settings, progress, cluster.connect) as bench:
                request = request_from(given)
                if asks_for_lto(request.flags) and not own.get("build"):
                    progress.note("Nothing is linked, so link-time effects are not measured.")
                yield Call(bench, Workspace(settings.workspace, progress), given, request)


def measure(
    file: File, toolchain: str, *, level: str | None = None, flags: Words = (), target: str = ""
) -> Size:
    """`Session.measure`, with an installed `toolchain`. Nothing is downloaded."""
    return Session().measure(file, toolchain, level=level, flag=flags, target=target)


@dataclass(frozen=True)
class _Unattended(Progress):
    yes: bool
    notes: list[str]

    def note(self, message: str) -> None:
        if self.notes[-1:] != [message]:
            self.notes.append(message)

    def confirm(self, question: str) -> bool:
        return self.yes


def _without_none(options: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _require_known(options: Mapping[str, object], known: set[str]) -> None:
    for name in options.keys() - known:
        raise TypeError(f"unexpected keyword argument {name!r}")


def _listing(bench: Workbench, compilation: Compilation) -> list[str]:
    from ims.measuring.listings import listing_of

    return listing_of(bench.measurer, compilation)
