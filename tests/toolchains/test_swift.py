import subprocess

import pytest

from ims.toolchains.toolchain import Compilation
from ims.values import FailureKind, Language, Source
from tests.support import CASES, ims_json, require_x86_64, toolchain


@pytest.fixture
def swiftc(bench):
    return toolchain(bench, "swiftc@6.0", Language.SWIFT)


def measure(bench, swiftc, text):
    source = Source(text, Language.SWIFT)
    return bench.measurer.measure(Compilation(source=source, toolchain=swiftc, level="Osize"))


def test_dead_loops_are_found_on_every_installed_release(swiftc, tmp_path):
    require_x86_64()
    arguments = (CASES / "swift-dead-loop-1.swift", "--releases", "installed", "--oracle", "dead")
    [case] = ims_json("screen", *arguments, cwd=tmp_path)["cases"]
    sizes = {
        row["version"]: (row["code_bytes"], row["reference_bytes"]) for row in case["releases"]
    }
    assert sizes["6.0.3"] == (131, 4)
    assert "?" not in case["signature"]


def test_module_hash_and_link_entries_are_not_counted(bench, swiftc):
    size = measure(bench, swiftc, "public func f(_ a: Int) -> Int { a &+ 1 }").size
    assert size.total_bytes - size.code_bytes <= 2  # the version of the reflection data


def test_private_function_has_no_size(bench, swiftc):
    failure = measure(bench, swiftc, "private func f() -> Int { 1 }").failure
    assert failure.kind is FailureKind.NO_CODE
    assert "public func" in failure.reason


def test_error_names_its_line(bench, swiftc):
    failure = measure(bench, swiftc, "public func f() -> Int { nothing }").failure
    assert failure.kind is FailureKind.ERROR
    assert "case.swift:1:26" in failure.reason


def test_it_links_a_program_that_runs(swiftc, tmp_path):
    (tmp_path / "main.swift").write_text("print(6 * 7)")
    subprocess.run((*swiftc.command, "main.swift", "-o", "main"), cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "main") == b"42\n"
