import os
import signal
import subprocess
import sys
import time

import pytest

from ims.execution.containers import ContainerSpec, EngineError, Mount, connect
from tests.bisect.engine import BASE_IMAGE, containers_of, require_engine


@pytest.fixture
def engine():
    require_engine()
    with connect() as engine:
        yield engine


def test_a_command_runs_as_the_caller_with_its_mounts_and_no_network(engine, tmp_path):
    mounts = [Mount(tmp_path, "/out", writable=True), Mount(tmp_path, "/in")]
    script = "ls /sys/class/net; echo $WORD >made; touch /in/other; exit 7"
    with engine.container(ContainerSpec(image=BASE_IMAGE, mounts=mounts)) as container:
        result = container.run(["sh", "-c", script], timeout=60, cwd="/out", env={"WORD": "hi"})
    assert (result.returncode, result.stopped) == (7, "")
    assert "eth0" not in result.stdout and "lo" in result.stdout
    assert "Read-only" in result.stderr
    assert (tmp_path / "made").read_text() == "hi\n"
    assert (tmp_path / "made").stat().st_uid == os.getuid()
    assert containers_of(os.getpid()) == []


@pytest.mark.parametrize(
    ("script", "timeout", "limit"),
    [("sleep 100", 0.5, "time"), ("yes", 60, "output"), ("tail /dev/zero", 60, "memory")],
)
def test_a_limit_stops_the_command_and_is_named(engine, script, timeout, limit):
    with engine.container(ContainerSpec(image=BASE_IMAGE, memory_bytes=32 << 20)) as container:
        result = container.run(["sh", "-c", script], timeout=timeout, output_limit=1000)
    assert result.stopped == limit


def test_memory_is_named_when_the_first_process_dies_for_it(engine):
    script = "tail /dev/zero; kill $(pidof cat); sleep 60"  # the kernel picks it only by chance
    with engine.container(ContainerSpec(image=BASE_IMAGE, memory_bytes=32 << 20)) as container:
        assert container.run(["sh", "-c", script], timeout=60).stopped == "memory"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_container_outlives_its_owner(engine, ending):
    program = (
        "from ims.execution.containers import *\n"
        f"with connect() as e, e.container(ContainerSpec(image={BASE_IMAGE!r})) as c:\n"
        "    c.run(['sh', '-c', 'echo; sleep 600'], timeout=600, log=lambda _: print(flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        assert len(containers_of(owner.pid)) == 1
        owner.send_signal(ending)
    deadline = time.monotonic() + 60
    while containers_of(owner.pid) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert containers_of(owner.pid) == []


def test_a_container_removed_from_outside_is_an_error_not_a_result(engine):
    with engine.container(ContainerSpec(image=BASE_IMAGE)) as container, pytest.raises(EngineError):
        container.run(["sh", "-c", "echo; sleep 60"], timeout=60, log=lambda _: container.remove())


def test_a_missing_engine_gets_the_next_step(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    with pytest.raises(EngineError) as caught, connect("Or do without."):
        pass
    assert "none.sock" in caught.value.message
    assert "Start Docker" in caught.value.hint and "Or do without." in caught.value.hint
