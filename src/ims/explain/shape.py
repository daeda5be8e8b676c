"""How two outputs differ in loops, calls and instructions."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from ims.findings.fingerprint import Shape
from ims.measuring.disassembly import Function, Instruction

_CALL = re.compile(r"call|blx?|jalr?|c\.jalr?")
_JUMP = re.compile(r"(c\.)?(j\w*|b(\.?(eq|ne|lt|le|gt|ge|hi|hs|lo|ls|mi|pl)[uz]?)?|[ct]bn?z)(\.w)?")
_ALWAYS = re.compile(r"(c\.)?(jmp|j|b)(\.w)?")
# Returns, traps and jumps through a table. `pop` and `ldr` are such only if they load pc.
_EXIT = re.compile(
    r"(c\.)?(retq?|bx|br|jr|ud2|udf|brk|tb[bh]|unimp)(\.w)? .*|(pop|ldm|ldr)(\.w)? .*\bpc(\}|,).*"
)
_TARGET = re.compile(r"(?:^|[ #])(-?(?:0x[0-9a-f]+|\d+))$")
# Conditions and widths vary with the program, not with the cause.
_VARIANTS = re.compile(r"(cmov|set|rep)\w*.*|(movs|movz)xd?|i?(div|mul)|(sh)[lr]|sa[lr]()")
_LIBRARY = re.compile(
    r"(mem(cpy|move|set|cmp|r?chr|pcpy)|st[rp]n?(cpy|cat|cmp|len|r?chr|str|c?spn)"
    r"|bcmp|bzero|(m|c|re)alloc|free)\b|(__|_Unwind|swift_)\w*|operator (new|delete)"
    r"|(std|core|alloc)(::\w+)+"
)
# Nearly any change moves these, so they say little of its cause.
FILLERS = frozenset({"mov", "mv", "push", "pop", "ret", "jmp", "b", "nop", "lea", "xor"})


def shape_between(
    bad: Sequence[Function],
    good: Sequence[Function],
    bad_undefined: Sequence[str],
    good_undefined: Sequence[str],
) -> Shape:
    return Shape(
        structure=difference(_structure(bad), _structure(good)),
        instructions=difference(_mnemonics(bad), _mnemonics(good)),
        library=difference(_routines(bad_undefined), _routines(good_undefined)),
    )


def repeats_a_function(functions: Sequence[Function]) -> bool:
    bodies = [tuple(map(str, each.instructions)) for each in functions]
    folds_to_advantage = [body for body in bodies if len(body) > 2]
    return len(set(folds_to_advantage)) < len(folds_to_advantage)


def difference(ours: Mapping[str, int], theirs: Mapping[str, int]) -> dict[str, int]:
    counts = ((key, ours.get(key, 0) - theirs.get(key, 0)) for key in sorted({*ours, *theirs}))
    return {key: count for key, count in counts if count}


def _structure(functions: Sequence[Function]) -> Counter[str]:
    counts = Counter(functions=len(functions))
    for function in functions:
        for each in function.instructions:
            if _is_call(each):
                counts["calls"] += 1
            elif _JUMP.fullmatch(each.mnemonic):
                counts["branches"] += not _ALWAYS.fullmatch(each.mnemonic)
        counts["loops"] += _count_loops(function.instructions)
    return counts


def _count_loops(instructions: Sequence[Instruction]) -> int:
    """The cycles of the control flow, a nest as one. A branch back to a shared return is none."""
    successors: dict[int, list[int]] = {}
    backward = []
    for each, following in zip_longest(instructions, instructions[1:]):
        ends = _ALWAYS.fullmatch(each.mnemonic) or _EXIT.fullmatch(
            f"{each.mnemonic} {each.operands}"
        )
        successors[each.offset] = [following.offset] if following and not ends else []
        is_local = _JUMP.fullmatch(each.mnemonic) and not each.symbol
        if is_local and (target := _TARGET.search(each.operands)):
            successors[each.offset].append(head := int(target[1], 0))
            backward += [(head, each.offset)] * (head <= each.offset)
    reached = {head: _reachable(head, successors) for head, _ in backward}
    return len({reached[head] for head, branch in backward if branch in reached[head]})


def _reachable(start: int, successors: Mapping[int, Sequence[int]]) -> frozenset[int]:
    seen, pending = {start}, [start]
    while pending:
        new = set(successors.get(pending.pop(), ())) - seen
        seen |= new
        pending += new
    return frozenset(seen)


def _is_call(instruction: Instruction) -> bool:
    is_direct = instruction.symbol and "[" not in instruction.operands  # not a jump table
    is_tail_call = is_direct and _ALWAYS.fullmatch(instruction.mnemonic)
    return bool(is_tail_call or _CALL.fullmatch(instruction.mnemonic))


def _mnemonics(functions: Sequence[Function]) -> Counter[str]:
    return Counter(_family(each) for function in functions for each in function.instructions)


def _family(instruction: Instruction) -> str:
    mnemonic = instruction.mnemonic
    if _JUMP.fullmatch(mnemonic) and not _ALWAYS.fullmatch(mnemonic):
        return "branch"
    variant = _VARIANTS.fullmatch(mnemonic)
    return next(filter(None, variant.groups()), "sh") if variant else mnemonic


def _routines(undefined: Sequence[str]) -> dict[str, int]:
    return dict.fromkeys(filter(None, map(library_routine, undefined)), 1)


def library_routine(name: str) -> str:
    """Empty for the program's own functions, whose names say nothing of the cause."""
    match = _LIBRARY.match(name)
    return re.sub(r"::h[0-9a-f]{16}$", "", match[0]) if match else ""
