"""Which series each finding gets in a screen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from ims.cache.leases import Leases
from ims.compilers import compilers_for
from ims.errors import UnavailableError, UsageError
from ims.findings.finding import Finding, Series
from ims.oracles.plan import Request, levels_for, require_language
from ims.oracles.rule import Rule
from ims.screening.releases import ReleaseChooser, ReleaseSet
from ims.screening.selection import DEFAULT, INSTALLED
from ims.screening.series import SeriesPlan
from ims.screening.sweep import Sweep
from ims.toolchains.specs import is_path, refuse_flags
from ims.toolchains.toolchain import Toolchain
from ims.values import Language, Oracle
from ims.workbench import Workbench

_DEFAULT_ORACLES = (Oracle.DEAD, Oracle.PIPELINE, Oracle.VERSION, Oracle.EQUIVALENT)


class SeriesPlanner:
    def __init__(
        self,
        bench: Workbench,
        request: Request,
        selection: str,
        leases: Leases | None = None,
        findings: Sequence[Finding] = (),
    ) -> None:
        """The commits that `findings` hold are put in order along with the new ones."""
        refuse_flags(request.against or "")
        self._findings = findings
        self.chooser = ReleaseChooser(bench, selection, leases, mixed=not request.compilers)
        self._bench = bench
        self._request = request
        self._sets: dict[tuple[Language, str], list[ReleaseSet]] = {}
        self._misfit: UsageError | UnavailableError | None = None

    @property
    def release_sets(self) -> tuple[ReleaseSet, ...]:
        return tuple(dict.fromkeys(each for sets in self._sets.values() for each in sets))

    def start_again(self) -> None:
        """Ask the chooser anew, after it gave up on some releases or a download changed others."""
        self._sets.clear()

    def series_of(self, finding: Finding) -> list[SeriesPlan]:
        language = finding.source.language
        # A project's file means nothing without its own flags.
        is_from_project = any(not each.pinned for each in finding.comparisons)
        planned: dict[object, SeriesPlan] = {}
        if self._request.oracles or not is_from_project:
            for releases in self._chosen(language, self._request.target):
                planned |= {each.series.key: each for each in self._new_series(finding, releases)}
        for stored in filter(self._is_asked_for, finding.comparisons):
            # A pair that screening chose is chosen again; any other stays.
            first = stored.gaps[:1]
            kept = tuple(
                g for g in first if g.found_by != "screen" or stored.oracle is Oracle.CROSS
            )
            again = replace(stored, gaps=kept, other_culprits=())
            for releases in self._chosen(language, stored.target):
                is_wanted = kept or stored.key not in planned
                if is_wanted and releases.compiler == stored.compiler:
                    planned[stored.key] = SeriesPlan(again, finding.program, releases)
        return list(planned.values())

    def installed_sets(self, language: Language, target: str) -> list[ReleaseSet]:
        """The releases, all installed at once: for work that `Sweep.measure` cannot do."""
        sweep = Sweep(self._bench, self.chooser)
        sets = self._chosen(language, target)
        absent = [each for releases in sets for each in releases.toolchains if each.absent]
        installed = dict(sweep.install(sweep.agreed(absent)))
        if sweep.gave_up:
            self.start_again()
        chosen = self._chosen(language, target)
        return [releases.without(sweep.failures).swapping(installed) for releases in chosen]

    def nothing_to_screen(self) -> UsageError | UnavailableError:
        if not self.release_sets:
            if self._misfit:
                return self._misfit
            usual = dict.fromkeys(compilers_for(language)[0] for language, _ in self._sets)
            names = " ".join(self._request.compilers or usual)
            return UnavailableError(
                f"no release matches --releases {self.chooser.selection.text} for these files.",
                f"See `ims toolchains list --available`, or run: ims toolchains install {names}",
            )
        return UsageError(
            "no oracle that was asked for applies.",
            "dead needs NAME.base.EXT beside the case; --against must be the same compiler for "
            "version, and another for cross.",
        )

    def _is_asked_for(self, stored: Series) -> bool:
        request = self._request
        return (
            not request.against
            and request.flags in ((), stored.flags)
            and request.function in ("", stored.function)
            and set(request.equivalent) <= {stored.function, stored.twin}
            and (request.level or stored.level).lstrip("-O") == stored.level.lstrip("O")
            and request.target in ("", stored.target)
            and stored.oracle in (request.oracles or Oracle)
        )

    def _new_series(self, finding: Finding, releases: ReleaseSet) -> Iterator[SeriesPlan]:
        request = self._request.for_program(finding.source)
        if not releases.toolchains:
            return
        newest = releases.toolchains[-1]
        oracles = request.oracles or (*_DEFAULT_ORACLES, *([Oracle.CROSS] * bool(request.against)))
        for oracle in filter(request.subjects, oracles):
            against = self._reference(oracle, newest, finding.source.language)
            if oracle is Oracle.DEAD and not finding.baseline:
                continue
            needs_reference = oracle is Oracle.CROSS or (
                request.against and request.oracles == (Oracle.VERSION,)
            )
            if needs_reference and not against:
                continue
            levels = levels_for(self._bench, request.level, oracle, newest, against)
            for level, (function, twin) in product(levels, request.subjects(oracle)):
                series = Series(
                    oracle=oracle,
                    compiler=releases.compiler,
                    level=level,
                    flags=request.flags,
                    target=request.target,
                    function=function,
                    twin=twin,
                    rule=Rule.of(self._bench.settings),
                )
                yield SeriesPlan(series, finding.program, releases, against)

    def _reference(
        self, oracle: Oracle, suspect: Toolchain, language: Language
    ) -> Toolchain | None:
        others = [name for name in compilers_for(language) if name != suspect.dialect]
        name = self._request.against or (others[0] if others and oracle is Oracle.CROSS else None)
        if oracle.uses_one_toolchain or name is None:
            return None
        against = self._bench.catalog.resolve(name, language, self._request.target)
        same_compiler = require_language(against, language).compiler == suspect.compiler
        return against if same_compiler == (oracle is Oracle.VERSION) else None

    def _chosen(self, language: Language, target: str) -> list[ReleaseSet]:
        if (language, target) not in self._sets:
            sets = self._choose(language, target)
            self._sets[language, target] = [each for each in sets if each.count]
        return self._sets[language, target]

    def _choose(self, language: Language, target: str) -> Iterator[ReleaseSet]:
        """A compiler named without a version gets --releases; any other name is one release.

        Where every name has a version, --releases adds to those compilers.
        """
        catalog, every = self._bench.catalog, compilers_for(language)
        named: dict[str, list[Toolchain]] = defaultdict(list)
        whole, has_bare_name = [], False
        for name in self._request.compilers:
            spec = None if is_path(name) else catalog.parse(name)
            if spec and str(spec) == spec.compiler:
                has_bare_name = True
                whole += [spec.compiler] * (self._dialect_of(spec.compiler) in every)
            elif (toolchain := self.chooser.named(name, language, target)).dialect in every:
                named[toolchain.compiler].append(toolchain)
        if not has_bare_name and self.chooser.selection.keyword not in (DEFAULT, INSTALLED):
            whole = list(named)
        if not self._request.compilers:
            whole = list(filter(self.chooser.is_meant_for, every))
            # The list may be meant for the files of another language, so this is no error yet.
            if not whole:
                self._misfit = self._misfit or self.chooser.misfit(every[0])
        for compiler in dict.fromkeys((*whole, *named)):
            releases = ReleaseSet(compiler=compiler, target=target)
            if compiler in whole:
                releases = self.chooser.choose(compiler, language, target)
            releases = releases.including(named.get(compiler, ()))
            known = (c for f in self._findings for c in f.comparisons if c.compiler == compiler)
            yield self.chooser.in_order(releases, language, {v for c in known for v in c.versions})

    def _dialect_of(self, compiler: str) -> str:
        if compiler not in self._bench.settings.compilers:
            return compiler
        from ims.toolchains.commits import dialect_for  # slow to import

        return dialect_for(compiler, self._bench.settings).name
