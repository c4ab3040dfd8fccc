"""Threads that stop promptly when one of them fails or the user interrupts."""

import collections
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_PATIENCE_SECONDS = 0.4


class Workers:
    def __init__(self, count: int) -> None:
        self.count = count
        self._stopping = False
        self._failure: BaseException | None = None

    def check(self) -> None:
        """Long tasks call this between their steps."""
        if self._stopping:
            raise CancelledError

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in order, computed only a little ahead of their use."""
        items = iter(items)
        first = list(itertools.islice(items, 2 if self.count > 1 else 0))
        if len(first) < 2:
            yield from map(function, itertools.chain(first, items))
            return
        pending: collections.deque[Future[R]] = collections.deque()
        pool, patience = ThreadPoolExecutor(self.count, "batchmix"), None
        try:
            for item in itertools.chain(first, items):
                pending.append(pool.submit(self._run, function, item))
                if len(pending) > 2 * self.count:
                    yield pending[0].result()
                    pending.popleft()
            while pending:
                yield pending[0].result()
                pending.popleft()
        except BaseException as error:
            self._stopping = True
            # A thread that is compiling cannot stop, and the user should not wait for it.
            patience = _PATIENCE_SECONDS if isinstance(error, KeyboardInterrupt) else None
            if isinstance(error, CancelledError) and self._failure:
                raise self._failure from self._failure.__cause__
            raise
        finally:
            wait(pending, patience)
            pool.shutdown(wait=False)

    def _run(self, function: Callable[[T], R], item: T) -> R:
        self.check()
        try:
            return function(item)
        except BaseException as error:
            self._failure, self._stopping = self._failure or error, True
            raise


class SharedReaders(Generic[T]):
    """Each thread that iterates takes a reader of its own. With none left, it shares a busy one."""

    def __init__(self, readers: Iterable[Iterable[T]]) -> None:
        self._fresh = iter(readers)
        self._busy: collections.deque[tuple[Iterator[T], threading.Lock]] = collections.deque()
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[T]:
        while claimed := self._claim():
            reader, lock = claimed
            while True:
                with lock:
                    item = next(reader, None)
                if item is None:
                    break
                yield item
            with self._lock:
                if claimed in self._busy:
                    self._busy.remove(claimed)

    def _claim(self) -> "tuple[Iterator[T], threading.Lock] | None":
        with self._lock:
            if (reader := next(self._fresh, None)) is not None:
                self._busy.append((iter(reader), threading.Lock()))
            else:
                self._busy.rotate()
            return self._busy[-1] if self._busy else None
