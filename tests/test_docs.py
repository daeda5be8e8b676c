"""The manual's commands run, print what it shows, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from itertools import takewhile

import pytest
import typer

from ims.cli.app import COMMANDS, app
from ims.config import Settings
from tests.support import ROOT, ims, require_x86_64, smallest_model, toolchain

FINDINGS = ROOT / "examples/findings/README.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), FINDINGS]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# test_install.py covers the first. The last needs GCC's repository, so it is only parsed.
NOT_RUN = ("uv tool install", "uv run pytest", "ims bisect")
# Added to a command, to keep it short and the same whichever release is the newest.
BUDGETS = {
    "generate": ["--programs=5", "--compiler=gcc@14.2", "--compiler=clang@19"],
    "triage": ["--top=1", "--releases=12.4,13.3,14.2"],
}


def commands(page):
    """Each command line, with the output that the page shows for it."""
    for kind, block in BLOCK.findall(page.read_text()):
        text = block.replace("\\\n", "")
        if kind == "sh":
            yield from ((line.replace("uv run ims", "ims"), []) for line in text.splitlines())
        elif kind == "console":
            for line, *shown in map(str.splitlines, re.split(r"(?m)^\$ ", text)[1:]):
                yield line, [each for each in shown if each != "..."]


def run(line, folder):
    program, *words = shlex.split(line, comments=True)
    if program == "ims":
        return ims(*words, *BUDGETS.get(words[0], ()), cwd=folder)
    return subprocess.run([program, *words], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("page", "left_to_the_readme"),
    [("README.md", ()), ("docs/tutorial.md", ("ims generate", "ims triage"))],
    ids=["readme", "tutorial"],
)
def test_commands_run_in_order_and_print_what_is_shown(bench, tmp_path, page, left_to_the_readme):
    require_x86_64()
    for name in ("gcc@11.4", "gcc@12.4", "gcc@13.3", "gcc@14.2", "clang@18", "clang@19"):
        toolchain(bench, name)
    smallest_model(bench)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    compared = 0
    for line, shown in commands(ROOT / page):
        if not line.startswith(NOT_RUN + left_to_the_readme):
            done = run(line, tmp_path)
            assert done.returncode == 0, f"{line}\n{done.stderr}"
            printed = iter(done.stdout.splitlines())
            assert all(each in printed for each in shown), f"{line}\n{done.stdout}"
            compared += len(shown)
    assert compared


def test_python_example_prints_what_its_comments_show(bench, tmp_path):
    require_x86_64()
    for name in ("gcc@12.4", "gcc@13.3", "gcc@14.2"):
        toolchain(bench, name)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    [(_, code)] = BLOCK.findall((ROOT / "docs/python.md").read_text())
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == re.findall(r"print\(.*  # (.*)", code)


@pytest.mark.slow  # it downloads five more compilers
@pytest.mark.parametrize("line", [line for line, _ in commands(FINDINGS)])
def test_an_example_finding_has_the_sizes_of_its_row(tmp_path, line):
    require_x86_64()
    _, _, file, *options = line.split()
    done = ims("check", FINDINGS.with_name(file), *options, "--yes", cwd=tmp_path)
    name = file.partition(".")[0]
    row = re.search(rf"(?m)^\| \[{name}\].*?\| ([\d+]+) \| ([\d+]+) ", FINDINGS.read_text())
    ours, theirs = map(re.escape, row.groups())
    printed = re.sub(r" (\+\d+) data", r"\1", done.stdout)
    assert re.search(rf" {ours} .* {theirs} +bad", printed), done.stdout
    assert re.search("validation: (proved|sampled)", done.stdout)


def test_every_command_of_the_manual_has_only_real_options():
    lines = {line for page in PAGES for line, _ in commands(page) if line.startswith("ims ")}
    assert len(lines) > 20
    root = typer.main.get_command(app)
    for line in sorted(lines):
        words = shlex.split(line, comments=True)[1:]
        words = list(takewhile(lambda word: word not in ("&&", "|", ">", ">>"), words))
        command = root
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        context = typer.Context(command)
        _, left_over, _ = command.make_parser(context).parse_args(words)
        assert not left_over, line


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text())):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert not [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme]


def test_reference_names_every_command_and_setting():
    named = set(re.findall(r"`\[?(\w+)", (ROOT / "docs/reference.md").read_text()))
    assert not {*COMMANDS, *(setting.name for setting in fields(Settings))} - named
