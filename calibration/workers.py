"""Where work runs: on this machine's cores through joblib, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

from firmware_bridge.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class Workers:
    count: int = 1
    client: Any = None

    def map(
        self,
        function: Callable[..., Result],
        items: Sequence[Item],
        *shared: object,
        holds_gil: bool = False,
    ) -> list[Result]:
        """`function(item, *shared)` for each item, in order."""
        if self.client is None and min(self.count, len(items)) <= 1:
            return [function(item, *shared) for item in items]
        calls = (delayed(function)(item, *shared) for item in items)
        if self.client is None:
            return list(Parallel(self.count, prefer="processes" if holds_gil else "threads")(calls))
        with self.client.as_current(), parallel_config("dask", client=self.client):
            return list(Parallel(n_jobs=-1)(calls))

    def batches(self, items: Sequence[Item], each: int = 1) -> list[Sequence[Item]]:
        """The items in order, in at most `each` batches for each worker."""
        count = min(each * self.count, len(items))
        return [
            items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)
        ]

    def placed(self, items: Sequence[Item]) -> list[Item]:
        """Stand-ins for items that `map` takes many times, so that a cluster is sent them once."""
        return list(items if self.client is None else self.client.scatter(list(items), hash=False))


@contextmanager
def open_workers(jobs: int | None = None, cluster: str | None = None) -> Iterator[Workers]:
    """`jobs` cores, by default all; or the Dask scheduler at the address `cluster`."""
    if cluster is None:
        yield Workers(jobs or cpu_count())
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError("a cluster needs Dask: pip install '.[cluster]'") from None
    try:
        client = Client(cluster, timeout=_CONNECT_TIMEOUT_S)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"{cluster}: no Dask scheduler answers: {error}") from None
    with client:
        threads = sum(client.nthreads().values())  # type: ignore[no-untyped-call]
        if not threads:
            raise InputError(f"{cluster}: the Dask cluster has no workers")
        yield Workers(threads, client)
