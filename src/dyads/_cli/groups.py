"""Letting a command take a group of flags as one parameter."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer needs it: each dataclass parameter is replaced by its fields.

    A flag that the command declares itself stays its own, and keeps its default in the group.
    """
    own = inspect.signature(command).parameters
    groups: dict[str, list[str]] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in own.items():
        if dataclasses.is_dataclass(parameter.annotation):
            fields = inspect.signature(own[name].annotation).parameters
            groups[name] = [field for field in fields if field not in own]
            flags += [fields[field] for field in groups[name]]
        else:
            flags.append(parameter)

    def call(**given: Any) -> None:
        for name, members in groups.items():
            given[name] = own[name].annotation(**{field: given.pop(field) for field in members})
        command(**given)

    by_keyword = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    vars(call)["__signature__"] = inspect.Signature(by_keyword)
    call.__annotations__ = {flag.name: flag.annotation for flag in flags}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call
