"""Give a command whole groups of options, and run it on the cluster that they ask for."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any

from daskelm.cli.options import Batching, Computing, Reading, Series

_GROUPS = Reading, Batching, Series, Computing


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show a parameter that is a group of options to Typer as those options."""
    own = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in own.items() if p.annotation in _GROUPS}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def gathered(**values: Any) -> None:
        built = {
            name: group(**{member: values.pop(member) for member in members[name]})
            for name, group in groups.items()
        }
        with ExitStack() as stack:
            if built.get("computing", Computing()) != Computing():
                from daskelm.cli.running.clusters import running_on

                stack.enter_context(running_on(built["computing"]))
            command(**values, **built)

    flat = [p for name, p in own.items() if name not in groups]
    flat += [p for parameters in members.values() for p in parameters.values()]
    gathered.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in flat}
    return gathered
