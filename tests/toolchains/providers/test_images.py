"""A real GCC in a real container."""

import io
import os
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import docker
import pytest

from ims.errors import UnavailableError
from ims.progress import Progress
from ims.toolchains.toolchain import Compilation
from ims.values import FailureKind
from tests.bisect.engine import BASE_IMAGE, containers_of, require_engine
from tests.support import c, toolchain

IMAGE = "ims-test-gcc:12.4"
PROGRAMS = [c(f"int f(int a) {{ return a * {factor} + a / 3; }}") for factor in range(5, 9)]


@pytest.fixture(scope="module")
def gcc(bench):
    """The GCC that the image holds a copy of."""
    require_engine()
    real = toolchain(bench, "gcc@12.4")
    with closing(docker.from_env()) as client:
        if not client.images.list(IMAGE):
            container = client.containers.create(BASE_IMAGE, "true")
            try:
                container.put_archive("/", _c_compiler(real))
                container.commit(*IMAGE.split(":"))
            finally:
                container.remove()
    return real


def _c_compiler(real):
    def only_c(member):
        return None if member.name.endswith(("cc1plus", ".a", "c++")) else member

    driver = tarfile.TarInfo("usr/local/bin/gcc")
    driver.type, driver.linkname = tarfile.SYMTYPE, f"/opt/gcc/bin/{Path(real.command[0]).name}"
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        tar.add(real.roots[0], "opt/gcc", filter=only_c)
        tar.addfile(driver)
    return output.getvalue()


def sizes(bench, found, programs):
    compilations = [Compilation(source=each, toolchain=found, level="Os") for each in programs]
    return [each.size for each in bench.measure_all(compilations).values()]


def test_one_container_serves_every_compile_and_ends_with_the_command(gcc, command, bench):
    before = len(containers_of(os.getpid()))
    ours = command(Progress())
    found = ours.catalog.resolve(f"gcc@image:{IMAGE}")
    assert found.label == "gcc@12.4.0"
    assert sizes(ours, found, PROGRAMS) == sizes(bench, gcc, PROGRAMS)
    assert len(containers_of(os.getpid())) == before + 1
    again = command(Progress(), images={"gcc@12.4": IMAGE})
    assert all(sizes(again, again.catalog.resolve("gcc@12.4"), PROGRAMS))
    assert (again.measurer.compiles, len(containers_of(os.getpid()))) == (0, before)


def test_compile_that_overruns_does_not_spoil_the_next(gcc, command):
    bench = command(compile_timeout=5)
    found = bench.catalog.resolve(f"gcc@image:{IMAGE}")
    stuck = replace(found, command=("sh", "-c", "sleep 600"), identity="stuck")
    overrun = bench.measurer.measure(Compilation(source=PROGRAMS[0], toolchain=stuck, level="Os"))
    assert overrun.failure.kind is FailureKind.TIMEOUT
    assert all(sizes(bench, found, PROGRAMS[:1]))


def test_image_must_hold_what_its_name_says(gcc, command):
    catalog = command(images={"gcc@13.3": IMAGE}).catalog
    with pytest.raises(UnavailableError, match=r"holds gcc 12\.4\.0"):
        catalog.resolve("gcc@13.3")
    with pytest.raises(UnavailableError, match="has no rustc"):
        catalog.resolve(f"rustc@image:{IMAGE}")


def test_image_is_not_pulled_without_leave(gcc, command):
    with pytest.raises(UnavailableError, match="ims toolchains install gcc@image:ims-absent:1"):
        command(Progress()).catalog.resolve("gcc@image:ims-absent:1")
