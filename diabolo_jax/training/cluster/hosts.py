"""What a run asks of its hosts, and how a single one answers. `Cluster` answers for several."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from diabolo_jax.training.cluster.termination import Ending, Termination, leave

T = TypeVar("T")


class Hosts:
    """Every host makes the same calls in the same order. Only the first touches the work folder."""

    def __init__(self) -> None:
        self.index, self.count = 0, 1
        self.termination = Termination(self.end)

    @property
    def is_first(self) -> bool:
        return self.index == 0

    def share(self, total: int) -> range:
        """This host's stretch of that many things."""
        return range(total * self.index // self.count, total * (self.index + 1) // self.count)

    @contextmanager
    def joined(self) -> Iterator[None]:
        with self.termination.listening():
            yield

    def barrier(self) -> None:
        """Waits for all the others, however long they take."""

    def broadcast(self, value: T | None, kind: type[T]) -> T:
        """The first host's value. What the others give is ignored."""
        assert value is not None
        return value

    def broadcast_arrays(self, tree: T) -> T:
        """The first host's tree of NumPy arrays. The others give any of the same shapes."""
        return tree

    def gather(self, items: list[Any]) -> list[Any]:
        """On the first host, everyone's in turn; on the others, none. Tuples may become lists."""
        return items

    def end(self, ending: Ending) -> NoReturn:
        """Ends every host at once."""
        leave(ending)
