"""CPU time that includes the processes which bubblewrap and C-Vise leave for others to reap."""

import ctypes
import resource
import time

import psutil

from ims.execution.scratch import scratch_root

PR_SET_CHILD_SUBREAPER = 36


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(function, *arguments, **keywords):
    """The call's result, and its CPU seconds with those of all that it started."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    scratch_root()  # starts the janitor, which ends after this process and must not be awaited
    me = psutil.Process()
    lasting = set(me.children())
    children_before, start = cpu_of_children(), time.process_time()
    result = function(*arguments, **keywords)
    own = time.process_time() - start
    while orphans := set(me.children()) - lasting:
        psutil.wait_procs(orphans)
    return result, own + cpu_of_children() - children_before
