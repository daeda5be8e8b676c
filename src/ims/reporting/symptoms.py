"""Names for what the larger output has, and for the source code that it comes from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ims.explain.shape import library_routine, shape_between
from ims.reporting.outputs import Output

# Nearly all code has these, so they say least about a gap.
PLAIN_INSTRUCTION = re.compile(
    r"(c\.)?(mov(s|z|d|q|zx|sx|sxd|abs|w|t|k)?|mv|li|lea|push|pop|xchg|nop|c[dq][qo]e?|cmp|test"
    r"|([xe]?orr?|and|add|sub)[is]?w?|inc|dec|jmp|j|jr|b|bx|ret|leave|(ld|st)[rp]|[ls][wd](sp)?"
    r"|it\w*|\.\w+)(\.w)?"
)
_ANY_VECTOR = re.compile(r"v?(p\w+|\w+p[sd]|movdq\w+) .*[xyz]mm.*|.* v\d+\.\d+[bhsd].*")
# Without the copies, constants and masks that scalar floating point needs too.
_VECTOR = re.compile(
    r"(?!v?((mova|andn?|x?or|blendv)p[sd]|pxor|mov|movi|mvni|bi[ft]|bsl|fneg) )"
    f"({_ANY_VECTOR.pattern})"
)
_ACCESSES = {
    "store": re.compile(r"v?mov\w* \w+ ptr .*|(c\.)?(st[rpu]\w*|s[bhwd](sp)?)(\.w)? .*"),
    "load": re.compile(r"v?mov\w* \w+, \w+ ptr .*|(c\.)?(ld[rpu]\w*|l[bhwd](u|sp)?)(\.w)? .*"),
}
_BIT_FIELD = re.compile(r"\w\s+\w+\s*:\s*\d+\s*[;,]")
# By a fingerprint's names for them. The rarer ones come first.
_CONSTRUCTS = {
    "a switch": ("switch", "case"),
    "a match": ("match",),
    "a remainder": ("%",),
    "a division": ("/",),
    "a conditional": ("if", "?", "guard"),
    "a multiplication": ("*",),
    "field accesses": ("->", "."),
    "a shift": ("<<", ">>"),
    "array accesses": ("[",),
    "bit operations": ("&", "|", "^", "~"),
    "a comparison": ("==", "!=", "<", "<=", ">", ">=", "&&", "||"),
    "a call": ("call",),
    "pointer accesses": ("unary *",),
    "arithmetic": ("+", "-", "++", "--", "unary -"),
}
_SPELLINGS = {"sh": "shift", "set": "setcc", "movz": "movzx"} | {
    word: f"'{word}'" for word in ("and", "or", "not")
}
_LEAST_SHARE = 50  # percent of the weightiest construct


@dataclass(frozen=True)
class Phrase:
    text: str = ""
    keyword: str = ""  # to search a tracker for


def symptom_of(suspect: Output, reference: Output) -> Phrase:
    """What the suspect emits, such as "cmov instead of a branch"."""
    return next(_symptoms(suspect, reference), Phrase("more code"))


def construct_of(weights: Mapping[str, int], source: str) -> Phrase:
    """Such as "a loop with a shift". Empty if nothing stands out."""
    names = [name for name, share in weights.items() if share >= _LEAST_SHARE]
    called = [name.removesuffix("()") for name in names if name.endswith("()")]
    found = [Phrase(f"a call to {name}", name) for name in called if library_routine(name)]
    found += (Phrase(f"{name}()", name) for name in called)
    for text, spellings in _CONSTRUCTS.items():
        if set(spellings) & set(names):
            is_bit_field = text == "field accesses" and _BIT_FIELD.search(source)
            text = "bit-field accesses" if is_bit_field else text
            found.append(Phrase(text, text.removeprefix("a ").split()[0]))
    best = next(iter(found), Phrase())
    if "loop" in names:
        return Phrase("a loop" + f" with {best.text}" * bool(best.text), best.keyword or "loop")
    return best


def plain_name(symbol: str) -> str:
    """The last identifier of a demangled name: "push" for "Vec<T>::push(int)"."""
    bare = re.sub(r"::h[0-9a-f]{16}$|[.@].*", "", symbol)
    while bare != (bare := re.sub(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]", "", bare)):
        pass
    return bare.rpartition("::")[2].strip().removesuffix(" const") or symbol


def _symptoms(suspect: Output, reference: Output) -> Iterator[Phrase]:
    """The most telling first."""
    assert suspect.size and reference.size
    ours, theirs = suspect.functions, reference.functions
    data = suspect.size.data_bytes - reference.size.data_bytes
    code = suspect.size.code_bytes - reference.size.code_bytes
    more_data = Phrase(f"{data} more bytes of data", "data")
    if data > 2 * max(code, 0):
        yield more_data
    yield from (Phrase(f"a call to {name}", name) for name in _only_called_by(suspect, reference))
    for name in _only_called_by(reference, suspect):
        yield Phrase(f"inline code instead of a call to {name}", name)
    if not all(side and all(each.instructions for each in side) for side in (ours, theirs)):
        return
    shape = shape_between(ours, theirs, (), ())
    loops, functions = (shape.structure.get(name, 0) for name in ("loops", "functions"))
    if loops > 0:
        yield Phrase("an extra loop" if loops == 1 else "extra loops", "loop")
    if _count(_VECTOR, suspect) and not _count(_ANY_VECTOR, reference):
        yield Phrase("vector instructions", "vectorize")
    if loops < 0:
        yield Phrase("straight-line code instead of a loop", "unroll")
    if functions > 0:
        yield Phrase("an extra function" if functions == 1 else "extra functions", "inline")
    if shape.structure.get("calls", 0) < 0:
        yield Phrase("inline code instead of a call", "inline")
    if data > max(code, 0):
        yield more_data
    accesses = {n: _count(p, suspect) - _count(p, reference) for n, p in _ACCESSES.items()}
    yield _instructions(shape.instructions, accesses)


def _only_called_by(one: Output, other: Output) -> list[str]:
    """An undefined symbol may be a variable, which only the instructions tell."""
    jumps = (i for function in one.functions for i in function.instructions if i.symbol)
    called = {i.symbol for i in jumps if re.match(r"(c\.)?(call|j|b(l|\b)|auipc)", i.mnemonic)}
    return [plain_name(n) for n in one.undefined if n in called and n not in other.undefined]


def _count(pattern: re.Pattern[str], output: Output) -> int:
    return sum(bool(pattern.fullmatch(str(i))) for f in output.functions for i in f.instructions)


def _instructions(counts: Mapping[str, int], accesses: Mapping[str, int]) -> Phrase:
    ranked = sorted(counts, key=lambda name: (name == "branch", -abs(counts[name])))
    telling = [name for name in ranked if not PLAIN_INSTRUCTION.fullmatch(name)]
    more, fewer = ([n for n in telling if sign * counts[n] > 0][:2] for sign in (1, -1))
    names = (_SPELLINGS.get(name, name) for name in (*more, *fewer) if name != "branch")
    keyword = next((name for name in names if "'" not in name), "")
    if not (more or fewer) and accesses[most := max(accesses, key=accesses.__getitem__)] > 0:
        return Phrase(f"an extra {most}" if accesses[most] == 1 else f"extra {most}s", most)
    more = more or [name for name in ranked if counts[name] > 0][:2]
    if not more:
        return Phrase("longer instructions", keyword)

    def listed(names: list[str], branch: str) -> str:
        return " and ".join(branch if n == "branch" else _SPELLINGS.get(n, n) for n in names)

    if fewer:
        branch = "a branch" if abs(counts.get("branch", 0)) == 1 else "branches"
        return Phrase(f"{listed(more, branch)} instead of {listed(fewer, branch)}", keyword)
    if sum(counts[name] for name in more) == 1:
        return Phrase(f"an extra {listed(more, 'branch')}", keyword)
    return Phrase(f"extra {listed(more, 'branch')} instructions", keyword)
