"""Which tokens two versions of a program share, and the edit that leads from one to the other."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from tree_sitter import Node

from ims.syntax.tokens import Edit, Tokens, deletion, replacement

Alignment = dict[int, int]  # a token's number in the old version, by its number in the new


def align(new: Tokens, old: Tokens) -> Alignment:
    """Follows the trees, since a flat diff pairs braces and keywords of different statements."""
    pairs: Alignment = {}
    pending = [(new.root.children, old.root.children)]
    while pending:
        ours, theirs = pending.pop()
        matcher = SequenceMatcher(None, _contents(new, ours), _contents(old, theirs), False)
        for tag, start, end, old_start, old_end in matcher.get_opcodes():
            left, right = ours[start:end], theirs[old_start:old_end]
            if tag == "equal":
                for one, other in zip(left, right, strict=True):
                    pairs.update(zip(new.span(one), old.span(other), strict=True))
            elif tag == "replace":
                pending += _closer_looks(new, left, old, right)
    # What is left: tokens without a node, and code that moved into or out of a block.
    for span, old_span in list(_gaps(pairs, len(new), len(old))):
        texts = new.texts[span.start : span.stop], old.texts[old_span.start : old_span.stop]
        for at, old_at, size in SequenceMatcher(None, *texts, False).get_matching_blocks():
            pairs.update(zip(span[at : at + size], old_span[old_at:], strict=False))
    return pairs


def undoing(new: Tokens, old: Tokens) -> Edit:
    """The edit that turns `new` into `old`."""
    edit: dict[int, str] = {}
    for span, old_span in _gaps(align(new, old), len(new), len(old)):
        lost = old.text(old_span)
        if span:
            edit |= replacement(span, lost)
        elif span.start:
            space = old.items[old_span.start].before
            edit[span.start - 1] = new.texts[span.start - 1] + space + lost
        elif len(new):
            edit[0] = f"{lost}\n{new.texts[0]}"
    return edit


def carried(edit: Edit, old: Tokens, new: Tokens) -> Edit:
    """`edit` of `old`, as far as it still applies to a later version."""
    pairs = align(new, old)
    moved = {at: edit[old_at] for at, old_at in pairs.items() if old_at in edit}
    for span, old_span in _gaps(pairs, len(new), len(old)):
        around = old_span or (old_span.start - 1, old_span.start)
        if all(edit.get(at) == "" for at in around):
            moved |= deletion(span)
    return moved


def _contents(tokens: Tokens, nodes: Sequence[Node]) -> list[tuple[str, ...]]:
    return [tuple(tokens.texts[span.start : span.stop]) for span in map(tokens.span, nodes)]


def _closer_looks(
    new: Tokens, ours: list[Node], old: Tokens, theirs: list[Node]
) -> Iterator[tuple[list[Node], list[Node]]]:
    """Split two runs of unequal siblings around their most alike pair of one kind."""
    texts, old_texts = _contents(new, ours), _contents(old, theirs)
    alike = [
        (SequenceMatcher(None, texts[i], old_texts[j]).quick_ratio(), i, j)
        for i, one in enumerate(ours)
        for j, other in enumerate(theirs)
        if one.type == other.type and one.child_count and other.child_count
    ]
    if not alike:
        return
    _, i, j = max(alike)
    yield ours[:i], theirs[:j]
    yield ours[i + 1 :], theirs[j + 1 :]
    is_wrapped = old_texts[j] in _contents(new, ours[i].children)  # as `a` is in `a || b`
    yield ours[i].children, [theirs[j]] if is_wrapped else theirs[j].children


def _gaps(pairs: Alignment, length: int, old_length: int) -> Iterator[tuple[range, range]]:
    """The unpaired tokens between each two pairs."""
    for before, after in pairwise([(-1, -1), *sorted(pairs.items()), (length, old_length)]):
        spans = range(before[0] + 1, after[0]), range(before[1] + 1, after[1])
        if any(spans):
            yield spans
