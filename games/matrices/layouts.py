"""Reading P, R, the start and the end states, however a user has laid them out."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.checks import InputError, is_list, whole

Shape = tuple[int, ...]
Csr: TypeAlias = Any  # a SciPy CSR matrix; SciPy is imported late, and has no types
LAYOUTS = ("actions", "states")  # what the first axis is


def _is_sparse(value: object) -> bool:
    from scipy import sparse

    return sparse.issparse(value)


def _dense(name: str, value: object) -> Array:
    """Return an array of numbers, without copying one that is so already."""
    if np.ma.is_masked(value):
        fill = "-np.inf" if name == "R" else "0"
        raise InputError(
            f"{name} has masked entries. If they stand for what is unavailable, write:\n"
            f"{name} = np.ma.filled({name} * 1.0, {fill})"
        )
    try:
        numbers = np.asarray(value)
        return numbers if numbers.dtype.kind in "biuf" else np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not an array of numbers ({error}). Give rows of one length, of numbers."
        ) from None


def _shaped(name: str, value: Any) -> tuple[Any, Shape]:
    """Return a dense or sparse array, or a list of such matrices; and the shape of the whole."""
    if isinstance(value, Mapping):
        raise InputError(
            f"{name} is a dict. For one with a matrix for each action, pass "
            f"list({name}.values()). For Gymnasium's table, pass its environment to solve()."
        )
    if _is_sparse(value):
        return value, value.shape
    if hasattr(value, "columns"):  # going through a DataFrame would give its labels
        value = np.asarray(value)
    dtype = getattr(value, "dtype", None)
    if is_list(value) and (dtype is None or getattr(dtype, "kind", "") == "O"):
        value = value.tolist() if isinstance(value, np.matrix) else list(value)
        if value and (_is_sparse(value[0]) or _dense(name, value[0]).ndim == 2):
            parts = [each if _is_sparse(each) else _dense(name, each) for each in value]
            shapes = sorted({each.shape for each in parts})
            if len(shapes) > 1:
                raise InputError(
                    f"{name} holds matrices of shape {shapes}, but it must hold one square matrix "
                    "for each action, all of one size: shape (actions, states, states)."
                )
            return parts, (len(parts), *shapes[0])
    numbers = _dense(name, value)
    return numbers, numbers.shape


def _csr(matrix: Any) -> Csr:
    """Return a float64 CSR matrix. A row keeps its order, on which seeded episodes depend."""
    from scipy import sparse

    if not _is_sparse(matrix):
        return sparse.csr_array(np.asarray(matrix, dtype=np.float64))
    is_ready = matrix.format == "csr" and matrix.dtype == np.float64
    return matrix if is_ready else sparse.csr_array(matrix, dtype=np.float64)


def _by_action(value: Any, shape: Shape, axis: int) -> list[Csr]:
    """Return a matrix for each action, from three axes of which `axis` (0 or 1) is theirs."""
    from scipy import sparse

    if isinstance(value, np.ndarray):
        return [_csr(each) for each in np.moveaxis(value, axis, 0)]
    if isinstance(value, list) and axis == 0:
        return [_csr(each) for each in value]
    if isinstance(value, list):
        rows = sparse.vstack([_csr(each) for each in value], format="csr")
    else:
        rows = _csr(value.reshape(shape[0] * shape[1], shape[2]))
    numbers = np.arange(rows.shape[0]).reshape(shape[:2])
    return [rows[each] for each in np.moveaxis(numbers, axis, 0)]


def _misshapen(shape: Shape, rewards: object) -> InputError:
    """Return the error for a P of this shape, ending in the code that converts a known layout."""
    fault = (
        f"P has shape {shape}, but it must hold one square matrix for each action: shape "
        "(actions, states, states)."
    )
    other = _shaped("R", rewards)[1]
    if len(shape) == 3 and shape[0] == shape[1] > 0:
        line = "P = np.moveaxis(P, 2, 0)" + "; R = np.moveaxis(R, 2, 0)" * (other == shape)
        return InputError(f"{fault} If it is (states, next states, actions), write:\n{line}")
    if (len(shape), len(other)) in ((1, 2), (2, 3)) and other[: len(shape)] == shape:
        return InputError(f"{fault} If they are in QuantEcon's order, swap them:\nP, R = R, P")
    if len(shape) != 2 or not all(shape):
        return InputError(fault)
    pairs, states = shape
    alone = " For a single action, pass [P]." * (pairs == states)
    return InputError(
        f"{fault}{alone} If its rows are state-action pairs, as in QuantEcon, write:\n"
        "import numpy as np, scipy.sparse as sp; A = max(a_indices) + 1; "
        f"P, R = [sp.csr_array((np.equal(a_indices, a), (s_indices, np.arange({pairs}))), "
        f"({states}, {pairs})) @ sp.csr_array(P) for a in range(A)], "
        f"sp.coo_array((R, (s_indices, a_indices)), ({states}, A))"
    )


def is_cube(given: object) -> bool:
    """Return whether P is one array whose shape fits both layouts. A list is never one."""
    shape: Shape = getattr(given, "shape", ())
    return len(shape) == 3 and len(set(shape)) == 1 and shape[0] > 1


def transitions_from(given: object, rewards: object, layout: str | None) -> list[Csr]:
    """Return a matrix for each action. Without `layout`, the first axis is actions if it can be."""
    value, shape = _shaped("P", given)
    if len(shape) != 3 or not all(shape) or shape[2] not in shape[:2]:
        raise _misshapen(shape, rewards)
    axis = LAYOUTS.index(layout) if layout else int(shape[1] != shape[2])
    if shape[1 - axis] != shape[2]:
        raise InputError(
            f"layout is {layout!r}, but P has shape {shape}, so its first axis can only be "
            f"{LAYOUTS[1 - axis]}. Leave layout out."
        )
    return _by_action(value, shape, axis)


def rewards_from(given: object, states: int, actions: int, layout: str | None) -> Array | list[Csr]:
    """Return an array that broadcasts to (states, actions), or else a matrix for each action."""
    value, shape = _shaped("R", given)
    if shape in ((actions, states, states), (states, actions, states)):
        is_by_state = layout == "states" if states == actions else shape[0] == states
        return _by_action(value, shape, int(is_by_state))
    is_flat = not isinstance(value, list)
    if is_flat and shape in ((states, actions), (states,), (states, 1), (1, states)):
        return (value.toarray() if _is_sparse(value) else value).reshape(states, -1)
    raise InputError(
        f"R has shape {shape}, but with {states} states and {actions} actions it must be "
        f"({states},), ({states}, {actions}) or ({actions}, {states}, {states})."
        + " If it is (actions, states), write:\nR = np.transpose(R)"
        * (shape == (actions, states))
    )


def start_from(start: object, states: int) -> Array:
    """Return a new array with the chance of starting in each state."""
    if not is_list(start):
        return np.eye(1, states, whole("start", start, 0, states - 1))[0]
    chances = _dense("start", start)
    if chances.shape not in ((states,), (1, states), (states, 1)):
        raise InputError(
            f"start has shape {chances.shape}. Give one state's number, or {states} probabilities."
        )
    return chances.astype(np.float64).ravel()


def terminal_from(terminal: Any, states: int) -> Array:
    """Return for each state whether `terminal` names it, by its number or in a mask."""
    named = np.zeros(states, dtype=bool)
    if terminal is None:
        return named
    listed = list(terminal) if is_list(terminal) and not hasattr(terminal, "dtype") else terminal
    fix = f"List the end states' numbers, or give {states} booleans."
    try:
        given = np.asarray(listed).ravel()
    except ValueError:
        raise InputError(f"terminal is {terminal!r}. {fix}") from None
    if given.dtype.kind == "b":
        if len(given) != states:
            raise InputError(f"terminal is a mask of length {len(given)}. {fix}")
        return given.copy()
    if len(given) == states > 2 and set(given.tolist()) <= {0, 1}:
        raise InputError(f"terminal is {states} zeros and ones, which could be a mask. {fix}")
    if given.dtype.kind not in "iu" or given.min(initial=0) < 0 or given.max(initial=0) >= states:
        given = np.array([whole("A terminal state", s, 0, states - 1) for s in given.tolist()], int)
    named[given] = True
    return named
