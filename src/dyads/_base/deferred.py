"""Fields of a result that can cost more than the fit, and so wait until they are read."""

from typing import Any


class _Deferred:
    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: object, _: type) -> Any:
        if owner is None:
            raise AttributeError(self._name)  # which tells a dataclass that there is no default
        if callable(value := vars(owner)[self._name]):
            value = vars(owner)[self._name] = value()
        return value

    def __set__(self, owner: object, value: Any) -> None:
        vars(owner)[self._name] = value


def deferred() -> Any:
    """A dataclass field that takes its value, or a function that gives it."""
    return _Deferred()
