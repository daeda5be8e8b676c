import pytest

import ims
from tests.support import CASES, TRAPS, require_x86_64, toolchain


def test_measure_gives_the_size_that_the_commands_give(bench):
    require_x86_64()
    toolchain(bench, "gcc@14.2")
    case = CASES / "gcc-os-const-loop-2.c"
    assert ims.measure(case, "gcc@14.2") == ims.Size(code_bytes=20, total_bytes=20)
    assert ims.measure(case, "gcc@14.2", level="O3", flags=["-g"]).code_bytes == 6


def test_measure_raises_where_there_is_no_size(bench):
    toolchain(bench, "gcc@14.2")
    with pytest.raises(ims.ImsError, match="emits no function"):
        ims.measure(TRAPS / "static-unused.c", "gcc@14.2")
