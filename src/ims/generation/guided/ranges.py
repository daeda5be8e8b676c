"""Conditions that seem never to hold in a program: guessed, or in C learnt by running it.

Neither is a proof, so code behind such a condition must still be validated as dead.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

from ims.execution.sandbox import Job, Limits
from ims.execution.sandboxes import find_sandbox
from ims.execution.scratch import scratch_folder
from ims.generation.instructions import Edit
from ims.generation.places import InsertionPoint, Outline, holds, words_in
from ims.measuring.batches import Batch, with_tag
from ims.measuring.shares import tag
from ims.syntax.trees import function_name, text_of
from ims.toolchains.toolchain import Compilation, Toolchain
from ims.validation.builder import NotBuiltError, compile_in
from ims.values import Language, Source
from ims.workbench import Workbench

_WIDEST_BOUND = 1 << 16
_LEAST_SIGHTINGS = 8  # of a bound; one that is seldom reached is seldom the true one
_BITS = (1, 2, 4)
_FAR_BOUNDS = ("> 120", "> 30000", "< 0")  # the first fits every integer type
_LIMITS = Limits(cpu_seconds=5)
_PROTOTYPES = "void ims_see(int, long long), *ims_memory(void); long long ims_value(void);\n"
_NOTHING = "void ims_call(void) {}\n"
_SEEN = re.compile(r"^saw (\d+)((?: -?\d+){6})$", re.M)


@dataclass(frozen=True)
class Guard:
    place: int  # among the program's places for a statement
    variable: str
    condition: str


@dataclass(frozen=True)
class _Probe:
    program: int
    place: int
    variable: str


@dataclass(frozen=True)
class _Seen:
    least: int
    most: int
    at_least: int  # how often
    at_most: int
    ones: int  # the bits that were ever set
    zeros: int


def guessed_guards(outline: Outline, places: Sequence[InsertionPoint]) -> list[Guard]:
    """Far bounds for each variable that a loop computes from no input, since it stays small."""
    from_input, loops = _from_input(outline), outline.nodes("loop")
    starts = {
        text_of(node): loop.start_byte
        for loop in reversed(loops)
        for node in outline.nodes("written")
        if holds(loop, node) and text_of(node) not in from_input
    }
    return [
        Guard(at, name, f"{name} {bound}")
        for at, place in enumerate(places)
        for name in place.variables.writable
        if name in starts
        and starts[name] < len(place.before.rstrip().encode())
        and name.isidentifier()
        for bound in _FAR_BOUNDS
    ]


def _from_input(outline: Outline) -> set[str]:
    """The parameters, globals and functions, and what is set on a line that names one."""
    blocks, lines = outline.nodes("block"), text_of(outline.root).split("\n")
    declared = outline.nodes("declared")
    names = {text_of(node) for node in declared if not any(holds(b, node) for b in blocks)}
    settings = [
        (text_of(node), words_in(lines[node.start_point.row - outline.root.start_point.row]))
        for node in (*declared, *outline.nodes("written"))
    ]
    while more := {name for name, words in settings if words & names} - names:
        names |= more
    return names


def can_observe(language: Language, toolchain: Toolchain) -> bool:
    return language is Language.C and not (toolchain.target or toolchain.remote)


def false_guards(
    bench: Workbench, toolchain: Toolchain, sources: Sequence[Source]
) -> list[list[Guard]]:
    """The guards that never held in each source. One that hangs or crashes has none."""
    probes: list[_Probe] = []
    programs = [_probed(source, number, probes) for number, source in enumerate(sources)]
    # One that cannot be called like this, say for a struct among its parameters, would fail all.
    alone = [Source(_PROTOTYPES + each, Language.C) for each in programs]
    like = Compilation(source=alone[0], toolchain=toolchain, level="O0")
    estimates = Batch(bench.measurer).measure(alone, like)
    programs = [
        with_tag(Source(text if estimates[each].measurement.size else _NOTHING, Language.C), number)
        for number, (text, each) in enumerate(zip(programs, alone, strict=True))
    ]
    callers = ", ".join(f"ims_call{tag(number)}" for number in range(len(sources)))
    parts = (
        f"enum {{ IMS_PROBES = {len(probes) + 1}, IMS_PROGRAMS = {len(sources)} }};",
        files("ims.generation").joinpath("data", "observer.c").read_text(encoding="utf-8"),
        *programs,
        f"void (*const ims_programs[])(void) = {{{callers}}};",
    )
    output = _output_of(bench, toolchain, "\n".join(parts))
    ended = set(map(int, re.findall(r"^ended (\d+)$", output, re.M)))
    seen = {int(number): _Seen(*map(int, row.split())) for number, row in _SEEN.findall(output)}
    guards: list[list[Guard]] = [[] for _ in sources]
    for number, probe in enumerate(probes):
        if probe.program in ended and number in seen:
            conditions = _never_true(probe.variable, seen[number])
            guards[probe.program] += (Guard(probe.place, probe.variable, c) for c in conditions)
    return guards


def _probed(source: Source, number: int, probes: list[_Probe]) -> str:
    """`source` with a caller, and a probe for each variable at each place after it is written."""
    outline, text, done = Outline(source), "", 0
    written = {
        text_of(node): node.end_byte
        for role in ("written", "local")
        for node in reversed(outline.nodes(role))
    }
    places = sorted(enumerate(outline.places(Edit.STATEMENT)), key=lambda p: len(p[1].before))
    for at, place in places:
        offset = len(place.before.rstrip())
        text, done = text + source.text[done:offset], offset
        for name in place.variables.readable:
            if written.get(name, offset) < offset:
                text += f" ims_see({len(probes)}, {name});"
                probes.append(_Probe(number, at, name))
    return f"{text}{source.text[done:]}\nvoid ims_call(void) {{ {_call(outline, source)} }}\n"


def _call(outline: Outline, source: Source) -> str:
    """A call of the last function, with every argument and global made up."""
    function = outline.nodes("function")[-1]
    declared = re.search(r"\((.*?)\)", text_of(function), re.S)
    parameters = [each for each in (declared[1] if declared else "").split(",") if each.strip()]
    arguments = (
        "ims_memory()" if re.search(r"[*\[]", each) else "ims_value()"
        for each in parameters
        if each.strip() != "void"
    )
    variables = outline.variables_at(len(source.text.encode())).writable
    settings = "".join(f"{name} = ims_value(); " for name in variables)
    return f"{settings}{function_name(function)}({', '.join(arguments)});"


def _output_of(bench: Workbench, toolchain: Toolchain, text: str) -> str:
    sandbox = find_sandbox(bench.settings.sandbox)
    if isinstance(sandbox, str):
        return ""
    with scratch_folder() as folder:
        (folder / "observer.c").write_text(text, encoding="utf-8")
        command = [*toolchain.command, *toolchain.link_flags, "-std=gnu17", "-w", "-fwrapv"]
        # A call to a function that nobody defines then only crashes its own program.
        command += ["-fno-pie", "-no-pie", "-Wl,--unresolved-symbols=ignore-all"]
        try:
            compile_in(folder, [*command, "observer.c", "-o", "observer"], toolchain)
            return sandbox.run(Job(command=["./observer"], folder=folder, limits=_LIMITS)).stdout
        except (NotBuiltError, OSError):
            return ""


def _never_true(name: str, seen: _Seen) -> Iterator[str]:
    if seen.least == seen.most:  # every compiler knows a constant
        return
    for sign, bound, sightings in ("<", seen.least, seen.at_least), (">", seen.most, seen.at_most):
        if abs(bound) < _WIDEST_BOUND and sightings >= _LEAST_SIGHTINGS:
            yield f"{name} {sign} {bound}"
    for bit in _BITS:
        if not seen.ones & bit:
            yield f"{name} & {bit}"
        elif not seen.zeros & bit:
            yield f"!({name} & {bit})"
