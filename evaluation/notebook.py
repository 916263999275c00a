"""Results by the labels of their states, and as tables and HTML."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, hashable
from ..core.checks import InputError
from ..exact.presentation import Presentation
from ..games.wording import Wording
from ..policies.labels import action_labels, state_labels
from ..policies.view import View

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class StateReport:
    """One state, by labels. For a `Box`, `action` is a number and the dicts are empty.

    Where there is nothing to choose, `action` is None and the dicts are empty.
    """

    row: int  # -1 for a state that play itself never asks about
    value: float
    action: Any  # the likeliest, if the policy is random
    q_values: dict[Any, float]
    probabilities: dict[Any, float]


class Labels:
    def __init__(self, view: View) -> None:
        self._view = view

    @cached_property
    def states(self) -> tuple[Hashable, ...]:
        return tuple(state_labels(self._view))

    @cached_property
    def actions(self) -> tuple[Hashable, ...]:
        return tuple(action_labels(self._view))

    @cached_property
    def _rows(self) -> dict[Hashable, list[int]]:
        rows: dict[Hashable, list[int]] = {}
        for row, label in enumerate(self.states):
            rows.setdefault(label, []).append(row)
        return rows

    def _labelled(self, state: Any) -> list[int]:
        label = hashable(state)
        rows = self._rows.get(label) or self._rows.get(hashable(_as_float32(state)), [])
        if not rows and getattr(self._view.problem.game, "timed", False):
            rows = self._rows.get((label, 0), [])
        return rows

    def read(self, state: Any) -> Array:
        """One state, (coordinates, 1), from its label or in any way that `reset` takes it."""
        problem = self._view.problem
        if Wording(problem.game).reads_text or (
            isinstance(state, str) and not self._labelled(state)
        ):
            return np.array(Presentation(problem).read_state(state))[:, None]
        return problem.states[:, [self._row_labelled(state)]]

    def row(self, state: Any) -> int:
        return int(self._view.problem.index.rows_of(self.read(state))[0])

    def _row_labelled(self, state: Any) -> int:
        rows = self._labelled(state)
        if not rows:
            raise InputError(
                f"{state!r} is not a state in which play asks for an action. Give one of "
                f"solve(env).states, such as {self.states[0]!r}."
            )
        if len(rows) > 1:
            raise InputError(
                f"{state!r} stands for {len(rows)} states, which differ in their step or in what "
                "is hidden. Pick among them in to_frame()."
            )
        return rows[0]

    def chosen(self, choices: Array) -> list[Any]:
        """By row, the label of the likeliest action, or the `Box` action."""
        if not self.actions:
            return choices[:, 0].tolist()
        numbers = choices if choices.ndim == 1 else choices.argmax(axis=1)
        return [self.actions[number] for number in numbers.tolist()]

    def report(self, row: int, value: float, choice: Array, q: Array) -> StateReport:
        """`choice` is one row of choices, and `q` that row's."""
        (action,) = self.chosen(choice)
        probs = choice[0] if choice.ndim == 2 else np.arange(len(self.actions)) == choice[0]
        by_label = (dict(zip(self.actions, map(float, each), strict=False)) for each in (q, probs))
        return StateReport(row, float(value), action, *by_label)

    def frame(self, columns: Mapping[str, Any], by_action: Mapping[str, Array]) -> "DataFrame":
        """By row. Each of `by_action` gives a column for each action, such as `q[hold]`."""
        from pandas import DataFrame

        wide = {
            f"{name}[{label}]": table[:, a]
            for name, table in by_action.items()
            for a, label in enumerate(self.actions)
        }
        return DataFrame({"state": list(self.states), **columns, **wide}).rename_axis("row")


def _as_float32(state: Any) -> Any:
    """An observation as it was typed, at the precision of one that was given."""
    try:
        return np.asarray(state, np.float32) if np.asarray(state).dtype.kind == "f" else state
    except ValueError:
        return state


def summary_html(title: str, figures: Mapping[str, str], note: str, mistakes: Sequence[Any]) -> str:
    left = 'style="text-align:left"'
    rows = (
        f"<tr><th {left}>{escape(k)}</th><td {left}>{escape(v)}</td></tr>"
        for k, v in figures.items()
    )
    items = "".join(f"<li>{escape(str(each))}</li>" for each in mistakes)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(title)}</strong></p>'
        f"<table>{''.join(rows)}</table>"
        + f"<p>{escape(note)}</p>" * bool(note)
        + f"<p>Its costliest mistakes:</p><ol>{items}</ol>" * bool(items)
        + "</div>"
    )
