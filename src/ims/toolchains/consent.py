"""An `ims.toml` may have come with a case, so it needs consent to say what `gcc` is built from."""

from contextlib import suppress
from pathlib import Path

import platformdirs

from ims.config import SETTINGS_FILE, Settings, table_of_the_file
from ims.errors import UsageError
from ims.progress import Progress
from ims.toolchains.dialects import DIALECTS
from ims.toolchains.specs import parse_spec
from ims.values import digest


def confirm_sources(compiler: str, settings: Settings, progress: Progress) -> None:
    """Asks nothing for a compiler with a name of its own: to type that is consent."""
    try:
        usual = parse_spec(compiler, DIALECTS).compiler
    except UsageError:
        return
    if compiler in settings.compilers:
        _confirm_recipe(compiler, usual, settings, progress)
    _confirm_repositories(usual, settings, progress)


def _confirm_recipe(compiler: str, usual: str, settings: Settings, progress: Progress) -> None:
    described = settings.compilers[compiler]
    table = f"[compilers.{compiler}] in {SETTINGS_FILE}"
    progress.note(
        f"{table} replaces the {usual} of ims with `{described.build}` in {described.repo}."
    )
    if not progress.confirm("Use that recipe?"):
        raise UsageError(
            f"{table} takes the name of a built-in compiler.",
            "Pass --yes to run its recipe, or give the table a name of its own.",
        )


def _confirm_repositories(compiler: str, settings: Settings, progress: Progress) -> None:
    """What is built from a repository runs outside any container. Asks once for each folder."""
    places = [
        place
        for name, place in table_of_the_file("repos").items()
        if name.partition("/")[0] == compiler and settings.repos.get(name) == place
    ]
    voucher = platformdirs.user_state_path("ims") / "own-repos" / digest(str(Path.cwd()), *places)
    if not places or voucher.exists():
        return
    doubt = f"{SETTINGS_FILE} would build and run {compiler} from {', '.join(places)}"
    if not progress.confirm(f"{doubt}. Go on?"):
        raise UsageError(f"{doubt}.", "Pass --yes once if you trust it, or remove it from [repos].")
    with suppress(OSError):
        voucher.parent.mkdir(parents=True, exist_ok=True)
        voucher.touch()
