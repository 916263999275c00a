"""The weights of the torch modules behind a policy, as plain arrays."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from ...core.arrays import Array

MAX_DEPTH = 3  # references from the policy to a module


def _held(thing: Any) -> dict[str, Any]:
    """Return by name what a function closes over or an object keeps."""
    if inspect.ismethod(thing):
        return {"": thing.__self__}
    if isinstance(thing, partial):
        return {"": thing.func, **{str(i): x for i, x in enumerate(thing.args)}, **thing.keywords}
    if inspect.isfunction(thing):
        code, defaults = thing.__code__, inspect.signature(thing).parameters
        found = {name: thing.__globals__.get(name) for name in code.co_names}
        for name, cell in zip(code.co_freevars, thing.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is not assigned yet
                found[name] = cell.cell_contents
        return found | {name: each.default for name, each in defaults.items()}
    if isinstance(thing, list | tuple) and len(thing) <= 100:
        return {str(i): each for i, each in enumerate(thing)}
    if isinstance(thing, dict) and len(thing) <= 100:
        return {str(key): each for key, each in thing.items()}
    is_code = inspect.ismodule(thing) or inspect.isclass(thing)
    return {} if is_code else dict(getattr(thing, "__dict__", {}))


def _modules(thing: object, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the torch modules within `depth` references, each with its path."""
    if isinstance(thing, sys.modules["torch"].nn.Module):
        yield path, thing
    elif depth:
        for name, held in _held(thing).items():
            yield from _modules(held, f"{path}{name}." if name else path, depth - 1)


def weights_of(policy: object) -> dict[str, Array]:
    """Return a module's `state_dict()`. One that the policy only holds has its name in front."""
    if (torch := sys.modules.get("torch")) is None:
        return {}
    found: dict[str, Array] = {}
    paths: dict[int, str] = {}
    for path, module in _modules(policy, "", MAX_DEPTH):
        if paths.setdefault(id(module), path) == path:
            for name, tensor in module.state_dict().items():
                if isinstance(tensor, torch.Tensor) and not torch.nn.parameter.is_lazy(tensor):
                    wide = tensor.float() if tensor.dtype is torch.bfloat16 else tensor
                    found[path + name] = wide.to_dense().numpy(force=True)
    return found
