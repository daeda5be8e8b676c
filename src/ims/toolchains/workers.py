"""Where jobs run: on this machine's threads, or on a cluster."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

if TYPE_CHECKING:
    from ims.toolchains.workbench import Workbench

P = ParamSpec("P")
T = TypeVar("T")


class Workers(Protocol):
    @property
    def count(self) -> int:
        """How many jobs run at once. On a cluster it changes as workers come and go."""

    def submit(
        self, job: Callable[Concatenate["Workbench", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        """Run `job(bench, ...)`, a module-level function of picklable values.

        It may use `bench.pool` but not `bench.workers`. It runs again if its worker is lost, so
        it returns its result and leaves the workspace alone.
        """


@dataclass(frozen=True)
class LocalWorkers:
    _bench: "Workbench"
    _threads: Executor

    @property
    def count(self) -> int:
        return self._bench.settings.jobs

    def submit(
        self, job: Callable[Concatenate["Workbench", P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        return self._threads.submit(job, self._bench, *args, **kwargs)
