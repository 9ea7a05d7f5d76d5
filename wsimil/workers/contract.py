"""What a command may ask of its workers, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from typing import Self

from wsimil.errors import WsimilError
from wsimil.workers.threads import thread_pool


class WorkersError(WsimilError):
    """No other task would fare better, so it ends the command."""


class Workers(ABC):
    """Leaving the `with` block ends every call that is still waiting."""

    at_once: int  # how many calls keep them busy

    @abstractmethod
    def call[T](self, task: Callable[[], T]) -> T:
        """Run a picklable task on one of them. Its result, error and warnings come back as if it had run here."""

    @abstractmethod
    def close(self) -> None: ...

    def each[T](self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        """The results in the order of their arrival, up to the first error."""
        with thread_pool(self.at_once) as pool:
            for future in as_completed([pool.submit(self.call, task) for task in tasks]):
                yield future.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
