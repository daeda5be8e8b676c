"""What a comparison shows, in a maintainer's words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ims.compilers import is_release
from ims.explain.constructs import constructs_added
from ims.findings.case import Case
from ims.findings.finding import Culprit
from ims.findings.fingerprint import DecidingPass
from ims.findings.history import ChangeKind
from ims.findings.weight import Impact
from ims.oracles.rule import Rule
from ims.reporting.cause import Cause
from ims.reporting.outputs import Output, product_name
from ims.reporting.symptoms import Phrase, construct_of, symptom_of
from ims.reporting.variants import Variant
from ims.text import counted
from ims.values import Assurance, Oracle, Size, Verdict, short_version, version_numbers

_MACHINES = {"x86_64": "x86-64", "i386": "32-bit x86", "aarch64": "AArch64", "arm": "Arm"}
# GCC's passes whose dumps have other names than its maintainers use in a title.
_PASSES = {"ce": "if-conversion", "bbro": "block reordering", "ldist": "loop distribution"}

# By what the experiments showed.
_TITLES = {
    "nothing": "{level} {action}{on}{contrast}",
    "cure": "{level} {action}{on}{contrast}; {cure} avoids that",
    "back end": "The back end {action} at {level}{on}{contrast}",
    "deliberate": "{level} {action}{on} unless {relaxation} is given",
    "grows": "{pass_name} makes {subject} larger at {level}{on}: {symptom}",
    "keeps": "{subject} stays at {level}{on} because of {pass_name}",
    "lost": "{pass_name} no longer {shrinks} {subject} at {level}{on}: {symptom}",
    "level": "{pass_name} {shrinks} {subject} at {good_level} but not at {level}{on}: {symptom}",
    "other": "{pass_name} {shrinks} {subject} in {good} but not in {product} at {level}{on}: "
    "{symptom}",
    "twin": "{pass_name} shrinks {twin} but not the equivalent {function} at {level}{on}: "
    "{symptom}",
}
_BECAUSE = {
    "grows": ", because of {the_pass}",
    "keeps": ", because of {the_pass}",
    "lost": ", while {good} gets small code through {the_pass}",
    "level": ", while {good_level} gets small code through {the_pass}",
    "other": ", while {good} gets small code through {the_pass}",
    "twin": ", while {twin} gets small through {the_pass}",
}
_CONTRASTS = {
    Oracle.DEAD: "",
    Oracle.PIPELINE: ", unlike {other_level}",
    Oracle.EQUIVALENT: ", but not for the equivalent {twin}",
    Oracle.VERSION: ", unlike {other}",
}
_SIZES = {
    Oracle.DEAD: "It compiles {file} to {size}. Without the code that can never run "
    "({other_file}), it is {their_size}.",
    Oracle.PIPELINE: "It compiles {file} to {size}, but to {their_size} at {other_level}.",
    Oracle.EQUIVALENT: "It compiles {file} to {size}, but {twin}, which {computes} the same, to "
    "{their_size}.",
    Oracle.VERSION: "It compiles {file} to {size}; {other} needs {theirs}.",
}
_OPTIONS = {
    "relaxation": "{} closes the gap, but changes what the program means:",
    "semantic": "{} closes the gap, but changes what the program means:",
    "cure": "A workaround for this program, not tried on real code, is {}:",
    "spoiler": "With {}, the smaller code grows:",
}
_WORKAROUND = "Workaround: {}"
_TRADE_OFF = "{} shrinks this program, but is a trade-off: it makes real code larger."
_SAME_IR = {
    "gcc": "Both have the same GIMPLE in the optimized dump, so the gap opens at expand or later.",
    "llvm": "The gap stays when both generate code from the same optimized IR.",
}
_DELIBERATE = (
    "This may be deliberate: with {relaxation}, which changes what the program means, it is "
    "{relaxed} bytes."
)
_EXPECTATIONS = {
    Oracle.DEAD: "Code that can never run should not add to the size.",
    Oracle.PIPELINE: "The code should be no larger at {level} than at {other_level}.",
    Oracle.EQUIVALENT: "Both should compile to the smaller code.",
    Oracle.VERSION: "The code should be about as small as that of {other}.",
}
_UNLESS_NEEDED = "Unless the language's rules demand it, the code should be about {their_size}."
_ASSURANCES = {
    Assurance.PROVED: "Validation (proved): {reason}.",
    Assurance.SAMPLED: "Validation (sampled): {reason}.",
    Assurance.UNPROVEN: "It is not shown to be a fair test: {reason}.",
    Assurance.UNCHECKED: "The program was not checked for undefined behaviour: {reason}.",
    Assurance.INVALID: "The program is no fair test: {reason}.",
}


@dataclass(frozen=True, kw_only=True)
class Wording:
    """The sentences of a report on one case."""

    event: str  # what happened, as a title says it
    figures: str  # the title's end
    summary: str
    history: str
    expectation: str
    assurance: str
    experiments: dict[str, str]  # the sentence before each of the cause's runs
    real_code: str
    keywords: tuple[str, ...]  # what a duplicate would mention, the most telling first

    @property
    def headline(self) -> str:
        return f"{self.event} {self.figures}"

    @classmethod
    def of(
        cls,
        case: Case,
        suspect: Output,
        reference: Output,
        cause: Cause | None = None,
        variants: Sequence[Variant] = (),
        impact: Impact | None = None,
    ) -> "Wording":
        cause, series = cause or Cause(), case.series
        oracle = Oracle.VERSION if series.oracle is Oracle.CROSS else series.oracle
        # What another level or compiler does better may be old, and so not what has regressed.
        older = cause.last_good
        symptom, construct = symptom_of(suspect, older or reference), _construct(case, cause)
        words = _words(case, suspect, reference, cause) | _action(case, symptom, construct)
        is_growth = case.is_growth or older
        words["contrast"] = "" if is_growth else _CONTRASTS[oracle].format(**words)
        kind, is_deliberate = _kind(case, suspect, cause), cause.is_deliberate
        kind = "keeps" if kind == "grows" and words["action"].startswith("keeps") else kind
        affected = [each for each in variants if each.is_affected]
        is_anywhere = not series.target and any(not each.is_level for each in affected)
        title = _TITLES["deliberate" if is_deliberate else kind]
        now, then = _figures(series.rule, suspect, older or reference)
        sizes = f"{now} bytes, up from {then}" if is_growth else f"{now} vs. {then} bytes"
        at_o2 = next((each for each in affected if each.suspect.level == "O2"), None)
        note = "possibly deliberate" if is_deliberate else f"also at {at_o2.name}" if at_o2 else ""
        because = _BECAUSE.get(kind, "")
        because = ", compared with {good}" * bool(older and "{good}" not in because) + because
        sentences = [
            "At {level}{on}, {product} {action}" + because + ".",
            _SIZES[oracle].replace("It ", "{product} " if "{good}" in because else "It ", 1),
            *[f"{{good}} needs {then}."] * bool(older),
            *[_DELIBERATE] * is_deliberate,
        ]
        if at_o2 and at_o2.suspect.size and at_o2.reference.size:
            ours, theirs = map(series.rule.bytes_of, (at_o2.suspect.size, at_o2.reference.size))
            sentences.append(f"{at_o2.name} is affected too: {ours} bytes instead of {theirs}.")
        assurance = ""
        if validation := series.validation:
            reason = validation.reason.rstrip(".")
            assurance = _ASSURANCES[validation.assurance].format(reason=reason)
        found = cause.deciding_pass
        keywords = (
            _option_name(words["relaxation"]),
            _usual_name(found) if found else _option_name(words["cure"]),
            symptom.keyword,
            construct.keyword,
        )
        releases = Affected.of(case)
        notes = (sizes, note, releases.fixed_in and f"gone in {releases.fixed_in}")
        event = title.format(**words | {"on": "" if is_anywhere else words["on"]})
        return cls(
            history=releases.sentence(suspect.version, is_deliberate=is_deliberate),
            event=re.sub("^a ", "A ", event),
            real_code=_real_code(impact) if impact else "",
            figures=f"({'; '.join(filter(None, notes))})",
            summary=" ".join(sentences).format(**words),
            expectation=(_UNLESS_NEEDED if is_deliberate else _EXPECTATIONS[oracle]).format(
                **words
            ),
            assurance=assurance,
            experiments=_experiments(cause, words, impact),
            keywords=tuple(dict.fromkeys(filter(None, keywords))),
        )


def _in_full(size: Size) -> str:
    return f"{counted(size.code_bytes, 'byte')} of code and {size.data_bytes} of data"


def _shows_data(rule: Rule, ours: Size, theirs: Size) -> bool:
    """Code alone would overstate a gap of which the other side pays part in data."""
    return ours.data_bytes != theirs.data_bytes and not rule.total_only


def _figures(rule: Rule, suspect: Output, other: Output) -> list[str]:
    assert suspect.size and other.size
    sizes = suspect.size, other.size
    return [str(each if _shows_data(rule, *sizes) else rule.bytes_of(each)) for each in sizes]


def _words(case: Case, suspect: Output, reference: Output, cause: Cause) -> dict[str, str]:
    """What the sentences are filled in with."""
    assert suspect.size and reference.size
    series, bytes_of, good = case.series, case.series.rule.bytes_of, cause.good or reference
    # Paths mean nothing to a reader, and a project has dozens of flags.
    flags = [each for each in series.flags if each in suspect.command.options and series.pinned]
    flags = [each for each in flags if "/" not in each and each != "-I"]
    has_run = series.validation and series.validation.assurance is not Assurance.UNCHECKED
    unit = " of code and data" * (bytes_of(suspect.size) > suspect.size.code_bytes)
    target = series.target or suspect.source.triple or _MACHINES.get(suspect.machine)
    relaxed = next((each.size for each in cause.runs.get("relaxation", ())), None)
    words = {
        "product": suspect.product,
        "level": " ".join((suspect.level_flag, *flags)),
        "on": f" on {target}" if target else "",
        "file": f"{suspect.function} in {suspect.file}" if suspect.function else suspect.file,
        "size": f"{bytes_of(suspect.size)} bytes{unit}",
        "function": suspect.function,
        "twin": reference.function,
        "computes": "computes" if has_run else "is meant to compute",
        "shrinks": "removes" if series.oracle is Oracle.DEAD else "shrinks",
        "other": reference.product,
        "other_level": reference.level_flag,
        "other_file": reference.file,
        "theirs": _figures(series.rule, suspect, reference)[1],
        "their_size": counted(bytes_of(reference.size), "byte"),
        "good": good.product,
        "bad_side": suspect.name,
        "good_side": good.name,
        "good_level": good.level_flag,
        "relaxation": cause.options.get("relaxation", ""),
        "cure": cause.options.get("cure", ""),
        "relaxed": str(relaxed and bytes_of(relaxed)),
    }
    if _shows_data(series.rule, suspect.size, reference.size):
        words |= {"size": _in_full(suspect.size), "their_size": _in_full(reference.size)}
    if found := cause.deciding_pass:
        usual, own = _usual_name(found), found.name
        words["pass_name"] = f"{usual} ({own})" if usual in _PASSES.values() else own
        words["the_pass"] = f"the {found.stage} pass {words['pass_name']}"
    return words


def _usual_name(found: DecidingPass) -> str:
    """Without the number that GCC gives each run."""
    family = found.name.rstrip("0123456789")
    return _PASSES.get(family, family)


def _option_name(option: str) -> str:
    """Without what only spells it: "tree-pre" for -fno-tree-pre."""
    return re.sub(r"^(-mllvm |-Cllvm-args=|-Xllvm |--param[= ])?(-f|-+)?(no-)?|=.*", "", option)


def _construct(case: Case, cause: Cause) -> Phrase:
    source, baseline = case.program.source, case.program.baseline
    weights = constructs_added(source, baseline) if baseline else cause.fingerprint.constructs
    return construct_of(weights, source.text)


def _action(case: Case, symptom: Phrase, construct: Phrase) -> dict[str, str]:
    """The `symptom`, its `subject` in the source, and the `action` that joins them."""
    series, subject, emitted = case.series, construct.text, symptom.text
    place = f"in {series.function}" * bool(series.function)
    is_kept = subject.startswith("a loop") and emitted == "an extra loop"
    if series.oracle is Oracle.DEAD:
        dead_code = "dead code" + f" behind {subject}" * bool(subject)
        subject = subject.replace("a loop", "a dead loop") if is_kept else dead_code
    whole = f"{subject} {place}".strip() if subject else series.function
    action = f"emits {emitted}" + f" for {whole}" * bool(whole)
    if is_kept:
        action, emitted = f"keeps {whole}", "the loop stays"
    elif subject.startswith("a loop") and emitted.endswith(" instead of a loop"):
        emitted = emitted.removesuffix(" instead of a loop")
        action = f"emits {emitted} for {whole}"
    elif symptom.keyword and subject in (f"{symptom.keyword}()", f"a call to {symptom.keyword}"):
        action = f"emits {emitted} {place}".strip()
        emitted = "the call stays" if emitted.startswith("a call to") else emitted
    return {"symptom": emitted, "subject": whole or "the code", "action": action}


def _kind(case: Case, suspect: Output, cause: Cause) -> str:
    """The key of its title."""
    if not (cause.deciding_pass and cause.good):
        if "cure" in cause.options:
            return "cure"
        return "back end" if cause.fingerprint.in_back_end else "nothing"
    if cause.deciding_pass.on_bad_side:
        return "grows"
    if cause.good.toolchain == suspect.toolchain:
        return "twin" if case.series.oracle is Oracle.EQUIVALENT else "level"
    return "lost" if case.is_growth or case.series.oracle is not Oracle.VERSION else "other"


def _experiments(cause: Cause, words: dict[str, str], impact: Impact | None) -> dict[str, str]:
    sentences, found = {}, cause.deciding_pass
    if found and found.stopped_after:
        evidence = found.evidence(words["bad_side"], words["good_side"])
        sentences["pass"] = f"{evidence[0].upper()}{evidence[1:]}."
    elif found:
        effect = "the larger code shrinks" if found.on_bad_side else "the smaller code grows"
        *others, last = re.findall(r"-fdisable-\w+-(\S+)", " ".join(found.flags)) or [""]
        passes = f"the passes {', '.join(others)} and {last}" if others else words["the_pass"]
        sentences["pass"] = f"Without {passes}, {effect}:"
    elif cause.fingerprint.in_back_end and cause.good:
        sentences["stage"] = _SAME_IR[cause.good.compilation.toolchain.kind.optimizer]
    forms = _OPTIONS
    if impact and impact.by == "cure":
        forms = forms | {"cure": _TRADE_OFF if impact.saved_bytes < 0 else _WORKAROUND}
    return sentences | {kind: forms[kind].format(each) for kind, each in cause.options.items()}


def _real_code(impact: Impact) -> str:
    label, _, level = impact.bad.partition(" ")
    good = product_name(impact.good) if impact.by == "releases" else impact.good
    saved, count = impact.saved_bytes, len(impact.shown_by)
    change = f"{counted(abs(saved), 'byte')} {'more' if saved < 0 else 'less'}"
    change = change if saved else "the same size"
    # Two releases differ in much else, so their totals say nothing of this gap.
    total = f", and to {change} with {good}" * (impact.by != "releases")
    few = {0: "No function shrinks", 1: "One function shrinks"}
    return (
        f"Real code: {product_name(label)} at {level} compiles {', '.join(impact.projects)} to "
        f"{impact.corpus_bytes:,} bytes{total}. {few.get(count, f'{count} functions shrink')} "
        f"with {good} as this program does{':' if count else '.'}"
    )


@dataclass(frozen=True, kw_only=True)
class Affected:
    """The run of bad releases in which a case lies."""

    last_good: str = ""  # empty unless the run began with a regression
    bad: tuple[str, ...] = ()
    fixed_in: str = ""
    trunk: str = ""  # a commit or a preview that was measured, and is newer than every release

    @classmethod
    def of(cls, case: Case) -> "Affected":
        began, ended = case.began, case.ended
        last_good = began.before.version if began and began.kind is ChangeKind.REGRESSION else ""
        if case.is_growth:
            last_good = last_good or case.gap.reference.version
        rows = zip(case.series.releases, case.verdicts, strict=True)
        known = [row for row, verdict in rows if verdict is not Verdict.UNKNOWN]
        newest = next(filter(case.series.is_placed, reversed(known)), None)
        is_trunk = newest and not (is_release(case.series.compiler, newest.version) or newest.tag)
        return cls(
            trunk=newest.name if newest and is_trunk else "",
            last_good=short_version(last_good),
            bad=tuple(map(short_version, case.bad_versions)),
            fixed_in=ended.after.name if ended and ended.kind is ChangeKind.FIX else "",
        )

    def sentence(self, reported: str, *, is_deliberate: bool) -> str:
        verb = "changed" if is_deliberate else "regressed"
        sentences = (
            self.last_good and f"It {verb} between {self.last_good} and {self.bad[0]}.",
            self.fixed_in and f"It no longer shows in {self.fixed_in}.",
            f"{self.trunk} is affected too." * (short_version(reported) != self.trunk in self.bad),
            "Trunk was not tried." * (not self.trunk),
        )
        return " ".join(filter(None, sentences))

    def branches(self, culprit: Culprit | None) -> list[int]:
        """The major releases for GCC's "[13/14 Regression]": those that were seen to be bad."""
        majors = [numbers[0] for each in self.bad if (numbers := version_numbers(each))]
        if branch := re.match(r"r(\d+)-", commit_name(culprit)):
            majors.append(int(branch[1]))
        is_regression = majors and (self.last_good or commit_name(culprit))
        return sorted(set(majors)) if is_regression else []


def commit_name(culprit: Culprit | None) -> str:
    """As a title names it: r13-1234, or a short hash. Empty unless one commit was singled out."""
    if not (culprit and culprit.status == "found" and culprit.first_bad):
        return ""
    name = culprit.commit.name if culprit.commit else ""
    return re.sub(r"-g[0-9a-f]+$", "", name) or culprit.first_bad[:12]
