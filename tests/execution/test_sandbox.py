import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from ims.execution.container_sandbox import ContainerSandbox
from ims.execution.sandbox import Bubblewrap, Job, Limits, bubblewrap_on_path
from ims.execution.scratch import scratch_folder
from tests.support import require

NOBODY = 65534


class BubblewrapAsOrdinaryUser(Bubblewrap):
    """What a user other than root gets, for test runs as root."""

    def _command(self, job):
        job.folder.parent.chmod(0o711)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "geteuid", lambda: NOBODY)
            command = super()._command(job)
        return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *command]


@pytest.fixture(scope="module", params=["bubblewrap", "bubblewrap without root", "container"])
def sandbox(request):
    if request.param == "container":
        made = ContainerSandbox()
    else:
        require(bubblewrap_on_path(), "needs bubblewrap on PATH")
        pretends = request.param.endswith("root") and os.geteuid() == 0
        made = (BubblewrapAsOrdinaryUser if pretends else Bubblewrap)(bubblewrap_on_path())
    problem = made.problem()
    require(not problem, f"needs a working {request.param}: {problem}")
    return made


@pytest.fixture
def run(sandbox):
    with ExitStack() as stack:

        def run(script, roots=(), **limits):
            folder = stack.enter_context(scratch_folder())
            (folder / "given").write_text("given")
            command = ["bash", "-c", script]
            return sandbox.run(
                Job(command=command, folder=folder, roots=roots, limits=Limits(**limits))
            )

        yield run


def test_a_job_reads_its_folder_and_writes_only_scratch_space(run):
    script = "cat given; for at in . / /usr/lib /tmp; do touch $at/new && echo -n ' '$at; done"
    assert run(script).stdout == "given /tmp"


def test_the_users_files_and_environment_are_hidden(run, tmp_path, monkeypatch):
    secret = tmp_path / "secret"
    secret.write_text("hush")
    monkeypatch.setenv("IMS_TEST_TOKEN", "hush")
    result = run(f"cat {secret} {__file__} /proc/*/environ; env; echo done")
    assert result.stdout.endswith("done\n")
    assert "hush" not in result.stdout


def test_a_job_is_never_root(run):
    assert int(run("id -u").stdout) != 0


def test_a_server_on_loopback_cannot_be_reached(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert subprocess.run(["bash", "-c", script]).returncode == 0
        assert "connect" in run(script).stderr


def test_time_is_limited(run):
    assert run("sleep 60", wall_seconds=0.3).stopped == "time"
    spinning = run("while :; do :; done", cpu_seconds=1, wall_seconds=60)
    assert not spinning.ok


def test_memory_is_limited(run):
    script = "head -c 600M /dev/zero | tail -c 500M | wc -c"
    assert run(script, memory_bytes=64 << 20).stdout != f"{500 << 20}\n"


def test_memory_that_no_process_has_mapped_is_limited(run, tmp_path):
    require(shutil.which("gcc"), "needs gcc on PATH")
    hoarder = """
        #define _GNU_SOURCE
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
          static char megabyte[1 << 20];
          for (int n = 0; n < 160; n++) write(memfd_create("", 0), megabyte, sizeof megabyte);
          return sleep(60);
        }"""
    program = tmp_path / "hoarder"
    subprocess.run(["gcc", "-xc", "-", "-o", program], input=hoarder, text=True, check=True)
    assert not run(str(program), roots=[program], memory_bytes=32 << 20).ok


def test_scratch_space_is_limited(run):
    assert not run("for n in 1 2 3; do head -c 10M /dev/zero > /tmp/$n || exit 1; done").ok


def test_processes_are_limited(run):
    script = "sh -c 'for n in $(seq 100); do sleep 5 >&- 2>&- & done; echo all started'"
    result = run(script, processes=8)
    assert "all started" not in result.stdout
    assert "fork" in result.stderr


def test_output_is_limited(run):
    assert run("yes | head -c 50000; sleep 9", output_bytes=10_000).stopped == "output"


def test_no_process_outlives_its_job(run):
    marker = f"{os.getpid()}.123"
    assert run(f"setsid sleep {marker} >&- 2>&- &").ok
    assert not [
        process
        for process in psutil.process_iter(["cmdline"])
        if process.info["cmdline"] == ["sleep", marker]
    ]


def test_a_broken_bubblewrap_says_what_is_wrong(tmp_path):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
    broken.chmod(0o755)
    assert "No permissions" in Bubblewrap(broken).problem()
    assert "No such file" in Bubblewrap(tmp_path / "missing").problem()
