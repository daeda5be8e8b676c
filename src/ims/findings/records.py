"""Reads and writes the folder of one finding."""

import stat
from pathlib import Path
from typing import Any

import msgspec

from ims.cache.files import staged_folder, write_atomically
from ims.errors import ImsError
from ims.findings.finding import Finding
from ims.findings.trust import UntrustedError, require_trusted
from ims.values import Language

FORMAT = 1
RECORD = "finding.json"

_DAMAGE = (
    *(FileNotFoundError, NotADirectoryError),
    *(ValueError, TypeError, LookupError, RecursionError, msgspec.MsgspecError),
)


class DamagedError(ImsError):
    """The finding can only be made afresh."""


def read_finding(folder: Path) -> Finding:
    try:
        require_no_link(folder)
        finding = _decode(folder)
    except _DAMAGE as error:
        raise DamagedError(
            f"cannot read the finding in {folder}: {error}.",
            "To start it afresh, run `ims screen` on its source file.",
        ) from error
    except OSError as error:
        raise ImsError(
            f"cannot read the finding in {folder}: {error.strerror}.", "Check its permissions."
        ) from error
    if finding.id != folder.name:
        raise DamagedError(
            f"the source in {folder} was edited, so its sizes no longer hold.",
            "Undo the edit, or move the file out and run `ims screen` on it.",
        )
    require_trusted(finding, folder)
    return finding


def require_no_link(path: Path) -> Path:
    """A link could lead out of the workspace, and a device or a pipe could hang a reader."""
    mode = path.lstat().st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise UntrustedError(
            f"{path} is a link or a special file, which a workspace may not hold.",
            "Put a copy in its place, or remove it.",
        )
    return path


def create_finding(folder: Path, finding: Finding) -> None:
    with staged_folder(folder) as staging:
        write_atomically(staging / finding.source.file_name, finding.source.text.encode())
        if baseline := finding.baseline:
            write_atomically(staging / _baseline_name(baseline.language), baseline.text.encode())
        write_record(staging, finding)


def write_record(folder: Path, finding: Finding) -> None:
    language = finding.source.language
    record = {"format": FORMAT, "id": finding.id, "language": language}
    record |= msgspec.to_builtins(finding)
    record["source"] = finding.source.file_name
    record["baseline"] = _baseline_name(language) if finding.baseline else None
    write_atomically(folder / RECORD, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def _decode(folder: Path) -> Finding:
    record: dict[str, Any] = msgspec.json.decode(require_no_link(folder / RECORD).read_bytes())
    if record["format"] > FORMAT:
        raise ImsError(f"{folder} was written by a newer ims.", "Upgrade ims to open it.")
    language = Language(record["language"])

    def source(name: str) -> dict[str, str]:
        text = require_no_link(folder / name).read_text(encoding="utf-8")
        return {"text": text, "language": language}

    record["source"] = source(f"case{language.suffix}")
    record["baseline"] = source(_baseline_name(language)) if record["baseline"] else None
    return msgspec.convert(record, Finding)


def _baseline_name(language: Language) -> str:
    return f"case.base{language.suffix}"
