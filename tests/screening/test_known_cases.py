"""Programs with known sizes on real releases."""

import pytest

from tests.support import CASES, expectations, ims_json, require_x86_64, toolchain

# A case of each oracle, on releases that other tests need anyway.
QUICK = {
    "gcc-vrp-dead-loop-1.c": ["12.4", "13.3", "14.2"],
    "gcc-vrp-dead-loop-3.cpp": ["12.4", "13.3"],
    "gcc-xor-phi-range-1.c": ["11.4", "12.4", "13.3", "14.2"],
    "gcc-os-memcmp-2.c": ["11.4", "14.2"],
    "llvm-dead-loop-iv-4.c": ["18", "19"],
    "llvm-oz-nested-loop-2.c": ["18", "19"],
    "rust-chain-1.rs": ["1.73", "1.81", "1.83"],
    "rust-dead-loop-iv-1.rs": ["1.81", "1.83"],
    "rust-oz-array-iter-1.rs": ["1.73", "1.83"],
}
KNOWN = {case["file"]: case for case in expectations(CASES)}


def assert_screens_as_known(bench, folder, case, releases):
    require_x86_64()
    for release in releases:
        toolchain(bench, f"{case['compiler']}@{release}")
    against = ["--against", case["against"], "--yes"] if "against" in case else []
    result = ims_json(
        *("screen", CASES / case["file"], "--compiler", case["compiler"], *against),
        *("--oracle", case["oracle"], "--level", case["level"], "--releases", ",".join(releases)),
        cwd=folder,
    )
    [screened] = result["cases"]
    places = [case["releases"].index(release) for release in releases]
    assert screened["signature"] == "".join(case["signature"][place] for place in places)
    for key in {"code_bytes", "reference_bytes"} & set(case):
        assert [each[key] for each in screened["releases"]] == [case[key][at] for at in places]


@pytest.mark.parametrize("file", QUICK)
def test_case_gets_its_signature_and_sizes(bench, tmp_path, file):
    assert_screens_as_known(bench, tmp_path, KNOWN[file], QUICK[file])


@pytest.mark.slow
@pytest.mark.parametrize("file", KNOWN)
def test_case_gets_its_signature_and_sizes_on_every_release(bench, tmp_path, file):
    assert_screens_as_known(bench, tmp_path, KNOWN[file], KNOWN[file]["releases"])
