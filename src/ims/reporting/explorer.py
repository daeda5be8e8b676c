"""Links to Compiler Explorer. A link holds its whole state, so nothing is uploaded."""

import base64
import json
import platform
import shlex
from collections import defaultdict
from collections.abc import Sequence

from ims.compilers import COMPILERS, is_release
from ims.reporting.outputs import Output
from ims.text import KEPT_BYTE
from ims.values import Language, version_numbers

_SITE = "https://godbolt.org/clientstate/"
_LONGEST_LINK = 8000  # what servers commonly accept


def explorer_link(outputs: Sequence[Output], target: str) -> str:
    """Empty where the site has no such compiler, or a link cannot hold the program as it is."""
    sessions = defaultdict(list)
    for output in outputs:
        kind = COMPILERS.get(output.compiler)
        if not (kind and kind.explorer_id(())) or output.source.language is Language.LLVM:
            return ""
        # A compiler for one target has an irregular id for each; the others take a --target.
        if kind.targets == "one" if target else platform.machine() != "x86_64":
            return ""
        texts = (output.source.text, *output.command.options)
        if output.source.files or any(map(KEPT_BYTE.search, texts)):
            return ""
        variables = [{"name": n, "value": v} for n, v in output.command.environment.items()]
        sessions[output.source].append(
            {
                "id": compiler_id(output.compiler, output.version, output.source.language),
                "options": shlex.join(output.command.options),
            }
            | ({"overrides": [{"name": "env", "values": variables}]} if variables else {})
        )
    state = [
        {
            "id": number,
            "language": source.language.display_name.lower(),
            "source": source.text,
            "compilers": compilers,
        }
        for number, (source, compilers) in enumerate(sessions.items(), 1)
    ]
    encoded = json.dumps({"sessions": state}, separators=(",", ":")).encode()
    link = _SITE + base64.urlsafe_b64encode(encoded).decode().rstrip("=")
    return link if len(link) <= _LONGEST_LINK else ""


def compiler_id(compiler: str, version: str, language: Language) -> str:
    """The site's nearest build. Its trunk stands for whatever is no release."""
    numbers = version_numbers(version) if is_release(compiler, version) else ()
    return "c" * (language is Language.C) + COMPILERS[compiler].explorer_id(numbers)
