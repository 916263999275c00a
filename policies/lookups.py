"""Policies that are written out: an array by state, or a dict from state to action."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.actions import coordinates_of, coordinates_of_each, parts_given
from ..core.arrays import Array, hashable
from ..core.checks import InputError
from ..core.spaces import Space, action_sizes, all_coordinates, columns, is_compound, parts
from ..exact.values.policy_values import PolicyValues
from ..games.explicit import ExplicitMDP
from .base import Answer, Critic
from .labels import action_labels, observation_labels, state_labels
from .user_code.answers import AnswerAdapter, Output
from .user_code.forms import as_array
from .view import View


def is_array(thing: object) -> bool:
    """Return whether it is a list, a tuple, or an array of any library."""
    return isinstance(thing, list | tuple) or hasattr(thing, "__array__")


def is_table(source: object) -> bool:
    """Return whether a policy is a dict or an array, and not also code, as a NamedTuple may be."""
    is_code = callable(source) or hasattr(source, "predict")
    return (isinstance(source, Mapping) or is_array(source)) and not is_code


def _require_rows(view: View) -> None:
    if view.problem.grid:
        raise InputError(
            "This game's states are real numbers, so no table lists them. Pass a function."
        )


def _by_observation(view: View, table: Array) -> Array | None:
    """Return each row's entry, if the table's first axes are those of a discrete observation."""
    kinds: list[Any] = [part for _, part in parts(view.observation_space)]
    if not all(isinstance(kind, spaces.Discrete | spaces.MultiDiscrete) for kind in kinds):
        return None
    sizes = tuple(size for kind in kinds for size in action_sizes(kind))
    if table.shape[: len(sizes)] != sizes:
        return None
    observed = zip(kinds, columns(view.observe(view.problem.states)), strict=True)
    digits = [each.reshape(len(each), -1) - np.ravel(kind.start) for kind, each in observed]
    return table[tuple(np.hstack(digits).T)]


def by_row(view: View, given: object) -> Array:
    """Return each row's entry, from an array by discrete observation or else by row."""
    _require_rows(view)
    if hasattr(given, "iloc"):
        raise InputError(
            f"A {type(given).__name__} could be meant by its index or by position. Pass its "
            "to_dict() for the one, or its to_numpy() for the other."
        )
    table, rows = as_array(given), len(view.problem.index)
    found = _by_observation(view, table)
    if (
        found is None
        and rows == 1
        and table.ndim == 1
        and len(table) > 1
        and table.dtype.kind == "f"
    ):
        return table[None]  # the one state's probabilities, as in a matrix game
    if found is None and table.shape[:1] != (rows,):
        space, other = view.observation_space, ""
        if isinstance(space, spaces.Discrete):
            other = f", or for each of {space.n} observations"
        raise InputError(
            f"The array has shape {table.shape}. It needs an entry for each of the {rows} rows of "
            f"solve(env).observations{other}."
        )
    return table if found is None else found


def _with_coordinates(space: Space, table: Any) -> object:
    """Return a batch or a list of `Tuple` or `Dict` actions as an array; any other table as is."""
    if is_compound(space):
        with suppress(ValueError, TypeError):
            by_part = parts_given(space, table) if isinstance(table, tuple | Mapping) else []
            if by_part and all(isinstance(each, np.ndarray) for each in by_part):
                return coordinates_of(space, table, len(by_part[0]))
        with suppress(ValueError, TypeError):
            if isinstance(table, list | tuple):
                return coordinates_of_each(space, table)
    return table


class LookupAdapter(AnswerAdapter):
    """A table, in which an entry is what a function would return for that state."""

    def __init__(
        self, source: object, view: View, deterministic: bool = True, output: Output = None
    ) -> None:
        super().__init__(source, view, deterministic, output)
        _require_rows(view)
        problem = view.problem
        self._missing = np.zeros(len(problem.index), dtype=bool)
        source = source if output else _with_coordinates(view.action_space, source)
        entries = self._entries(source) if isinstance(source, Mapping) else by_row(view, source)
        states = view.without_terminals(problem.states)
        if states is not problem.states:
            entries = entries[problem.index.rows_of(states)]
            entries = as_array(entries.tolist()) if entries.dtype.kind == "O" else entries
        if problem.box:
            entries = entries.reshape(len(entries), -1)
        elif entries.ndim == 1 and entries.dtype.kind == "f" and (entries % 1 == 0).all():
            entries = entries.astype(np.int64)  # as np.zeros(states) holds actions

        def describe(row: int) -> str:
            return problem.game.describe(states[:, row].tolist())

        self._table = np.array(self.reader.shaped(entries, len(entries)))
        masks = view.masks(states) if output else None
        choices = self.reader.choices(self._table, masks, describe)
        self._choices = np.array(view.own_choices(problem.states, choices))
        self._table[view.is_terminal(problem.states)] = 0  # as a critic, it is right there

    def _keys(self, table: Mapping[Any, Any]) -> tuple[list[Hashable], bool]:
        """Return the key of each row, and whether keys are labels and not observations."""
        view = self.view
        labels = state_labels(view)
        readings = [(labels, True)]
        game = view.problem.game
        if isinstance(game, ExplicitMDP) and game.is_timed:  # without the moves made
            readings.append(([label[0] for label in labels], True))  # type: ignore[index]
        if not all(label in table for label in labels):
            readings.append((observation_labels(view), False))
        return max(readings, key=lambda reading: sum(key in table for key in reading[0]))

    def _entries(self, table: Mapping[Any, Any]) -> Array:
        """Return a dict's entry for each row, and note the rows that it leaves out."""
        keys, are_labels = self._keys(table)
        if not any(key in table for key in keys):
            raise InputError(
                f"The dict's keys, such as {next(iter(table), None)!r}, are not states. Use those "
                f"of solve(env).states, such as {keys[0]!r}."
            )
        default, labels = getattr(table, "default_factory", None), action_labels(self.view)
        numbers = {label: i for i, label in enumerate(labels)} if are_labels else {}
        has_numbers = any(isinstance(label, int | float) for label in numbers)
        space, actions = self.view.action_space, None
        if labels:
            actions = all_coordinates(space).reshape(-1, *self.reader.action_shape)

        def read(key: Hashable) -> Array:
            entry = table[key] if key in table or default is None else default()
            if actions is not None and not self.output and hashable(entry) in numbers:
                return actions[numbers[hashable(entry)]]
            if isinstance(entry, str) or (has_numbers and np.ndim(entry) == 0):
                raise InputError(
                    f"The dict gives {entry!r} for {key!r}, which is no action. Choose from "
                    f"solve(env).actions: {str(labels)[1:-1]:.200}."
                )
            with suppress(ValueError):
                if is_compound(space) and not self.output:
                    return coordinates_of(space, entry)[0]
            return as_array(entry)

        absent = np.array([key not in table and default is None for key in keys])
        terminal = self.view.is_terminal(self.view.problem.states)
        self._missing, skipped = absent & ~terminal, absent | terminal
        filler = keys[(absent if skipped.all() else skipped).argmin()]
        pairs = zip(keys, skipped, strict=True)
        return as_array([read(filler if skip else key) for key, skip in pairs])

    @property
    def critic(self) -> Critic | None:
        if self.output != "q":
            return None
        return Critic("Q", lambda _: self._table, self.view.problem.objective.discount)

    def _refuse_missing(self, rows: Array) -> None:
        if self._missing[rows].any():
            where = self.view.problem.index.describe(rows[self._missing[rows].argmax()])
            raise InputError(f"The dict has no action for {where}, where play can come. Add one.")

    def __call__(self, states: Array) -> Answer:
        rows = self.view.problem.index.rows_of(states)
        self._refuse_missing(rows)
        return self._choices[rows]

    def evaluate(self) -> PolicyValues:
        """Return its exact values. A dict may leave out the states that it never reaches."""
        values = self.view.problem.evaluate_choices(self._choices)
        if self._missing.any():
            self._refuse_missing(np.flatnonzero(values.reached) % len(self._missing))
            self.note = (
                f"The dict leaves out {self._missing.sum():,} states that it never reaches; their "
                "rows are for an arbitrary action."
            )
        return values


def adapt(source: object, view: View, deterministic: bool, output: Output) -> LookupAdapter | None:
    """Return the adapter of an array or a dict."""
    return LookupAdapter(source, view, deterministic, output) if is_table(source) else None
