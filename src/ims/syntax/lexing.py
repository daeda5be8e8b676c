"""Just enough lexing to tell code from comments and literals, in any of the languages."""

import re

COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
LITERAL = r'"(?:\\.|[^"\\\n])*"' + r"|'(?:\\.\w{0,8}|[^'\\\n])'"  # not Rust's lifetimes
LONG_LITERAL = (  # of C++, Rust and Swift
    r'\b(?:u8|[uUL])?R"(?P<tag>[^\s()"]{0,16})\(.*?(?:\)(?P=tag)"|\Z)'
    r'|\bb?r(?P<hashes>#+)".*?(?:"(?P=hashes)|\Z)'
    r'|"""\n.*?(?:"""|\Z)'
)
NOT_CODE = re.compile(f"{COMMENT}|{LONG_LITERAL}|(?P<literal>{LITERAL})", re.DOTALL)


def outside_comments_and_literals(pattern: str) -> re.Pattern[str]:
    """Its matches are those of `pattern`, in the group `code`, and what must be stepped over."""
    return re.compile(f"(?P<code>{pattern})|{NOT_CODE.pattern}", re.DOTALL | re.MULTILINE)


def nesting_of(text: str) -> int:
    """The depth of brackets. One that never closes, as in the arms of an `#if`, does not count."""
    inside = [0]  # for each open bracket, the greatest depth closed within it
    for bracket in re.findall(r"[][(){}]", NOT_CODE.sub("", text)):
        if bracket in "([{":
            inside.append(0)
        elif len(inside) > 1:
            depth = inside.pop() + 1
            inside[-1] = max(inside[-1], depth)
    return max(inside)
