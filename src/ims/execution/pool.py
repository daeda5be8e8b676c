"""The one executor that work fans out through."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

from ims.execution.process import cancel_all


@contextmanager
def worker_pool(jobs: int) -> Iterator[Executor]:
    """Threads are enough, since workers spend their time waiting for compilers."""
    pool = ThreadPoolExecutor(jobs, thread_name_prefix="ims")
    try:
        yield pool
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)
        cancel_all()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
