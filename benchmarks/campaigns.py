"""What the generation benchmarks share: a campaign that is ended by CPU time."""

import os
import tempfile
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from ims.cache.memo import Memo
from ims.config import load_settings
from ims.generation.campaign import Campaign
from ims.generation.state import CampaignBudget, Ending
from ims.measuring.measurer import Measurer
from ims.workbench import open_workbench

DAY = 86400  # so that only CPU time ends a run, however busy the machine is


def untimed_campaign(**options):
    """For an `Allowance` to end."""
    return Campaign(budget=CampaignBudget(seconds=DAY), model_timeout=DAY, **options)


@contextmanager
def cold_bench(**settings):
    """With the installed compilers and models, but no measurements."""
    with (
        open_workbench(replace(load_settings(), base_url=None, **settings)) as warm,
        tempfile.TemporaryDirectory() as scratch,
        closing(Memo(Path(scratch))) as memo,
    ):
        yield replace(warm, memo=memo, measurer=Measurer(memo, warm.settings.compile_timeout))


def cpu_seconds():
    """Of this process and all that it has started, running or finished."""
    total, me = 0.0, psutil.Process()
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


class Allowance:
    """Call it with the state, and it stops the campaign once the CPU time is spent."""

    def __init__(self, seconds):
        self.seconds, self.spent = seconds, 0.0
        self._start, self._looked = None, 0.0

    def __call__(self, state):
        # Looking has a cost of its own, so it waits for as long as the rest could not be spent in.
        pause = (self.seconds - self.spent) / os.cpu_count()
        if self._start is None:
            self._start = cpu_seconds()
        elif not state.stopped.is_set() and state.elapsed >= self._looked + pause:
            self.spent, self._looked = cpu_seconds() - self._start, state.elapsed
            if self.spent >= self.seconds:
                state.stop(Ending.TIME)
