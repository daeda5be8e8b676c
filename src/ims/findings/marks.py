"""What users have said about groups. It is kept by finding, since groups are made anew."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from ims.cache.files import write_atomically
from ims.errors import ImsError
from ims.findings.records import require_no_link
from ims.findings.workspace import Workspace

FORMAT = 1
MARKS_FILE = "marks.json"


class Status(StrEnum):
    REPORTED = "reported"
    IGNORED = "ignored"


@dataclass(frozen=True, kw_only=True)
class Mark:
    status: Status
    url: str = ""
    note: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.status, self.url, self.note and f"({self.note})")))


@dataclass(frozen=True, kw_only=True)
class Marks:
    """The format of `marks.json`. Both tables are keyed by the id of a finding."""

    format: int = FORMAT
    marked: dict[str, Mark] = field(default_factory=dict)
    # Findings with one label are always in one group, and those with two labels never.
    placed: dict[str, str] = field(default_factory=dict)


def load_marks(workspace: Workspace) -> Marks:
    path = workspace.root / MARKS_FILE
    try:
        marks = msgspec.json.decode(require_no_link(path).read_bytes(), type=Marks)
    except (FileNotFoundError, NotADirectoryError):
        return Marks()
    except msgspec.MsgspecError as error:
        raise ImsError(
            f"cannot read {path}: {error}.", "Correct it, or remove it to forget every mark."
        ) from error
    if marks.format > FORMAT:
        raise ImsError(f"{path} was written by a newer ims.", "Upgrade ims to open it.")
    return marks


def update_marks(workspace: Workspace, change: Callable[[Marks], Marks]) -> None:
    """Apply `change` to the marks as they are on disk now, so that no other change is lost."""
    with workspace.lock():
        encoded = msgspec.json.encode(change(load_marks(workspace)), order="deterministic")
        write_atomically(workspace.root / MARKS_FILE, msgspec.json.format(encoded) + b"\n")
