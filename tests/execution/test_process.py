import os
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ims.execution.process import cancel_all, run


def has_ended(pid):
    try:
        process = psutil.Process(pid)
        psutil.wait_procs([process], timeout=2)
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_deadline_ends_children_too():
    done = run(["sh", "-c", "sleep 60 & echo $!; wait"], timeout=2)
    assert done.stopped == "time"
    assert has_ended(int(done.stdout))


def test_child_left_behind_does_not_hold_the_result_up():
    done = run(["sh", "-c", "sleep 60 & echo $!"], timeout=30)
    assert done.ok
    assert has_ended(int(done.stdout))


def test_endless_output_is_stopped():
    assert run(["yes"], timeout=30, output_limit=1000).stopped == "output"


def test_environment_is_scrubbed(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    assert "secret" not in run(["env"], timeout=30).stdout


def test_cancelled_command_gives_no_result():
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run, ["sleep", "60"], timeout=90)
        while not future.done():
            time.sleep(0.05)
            cancel_all()
        with pytest.raises(KeyboardInterrupt):
            future.result()


def test_a_python_without_pidfd_open_still_runs_commands(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(os, "pidfd_open", raising=False)
        done = run(["sh", "-c", "sleep 60 & echo $!; exit 3"], timeout=30)
    assert (done.returncode, done.stopped) == (3, "")
    assert has_ended(int(done.stdout))
