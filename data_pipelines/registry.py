"""Open lists: the names that a config may use for a detector, a head or a dataset."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from data_pipelines.errors import UserError

T = TypeVar("T")


class Registry(Generic[T]):
    """Built-in entries are `module:name`, and are imported when they are first used."""

    def __init__(self, key: str, built_in: Mapping[str, str]) -> None:
        self.key, self.built_in = key, built_in
        self._added: dict[str, T] = {}

    def register(self, name: str) -> Callable[[T], T]:
        """A decorator."""
        if name in self.built_in:
            raise UserError(f"{self.key}={name} is built in. Register yours under another name.")

        def add(entry: T) -> T:
            self._added[name] = entry
            return entry

        return add

    def check(self, name: str) -> None:
        """A saved model only names its parts, so it cannot make anything be imported."""
        if name not in (names := [*self.built_in, *self._added]):
            raise UserError(
                f"{self.key} must be one of {', '.join(names)}, not {name!r}. For one of your own, "
                "import the code that registers it first, or give a command --import=FILE."
            )

    def __getitem__(self, name: str) -> T:
        self.check(name)
        return (
            self._added[name] if name in self._added else pkgutil.resolve_name(self.built_in[name])
        )
