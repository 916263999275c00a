"""`estimate`: any agent's value, within an interval, by playing."""

import sys
from collections.abc import Generator
from contextlib import ExitStack, closing, redirect_stdout
from typing import TYPE_CHECKING, Any

import numpy as np

from ...capture.borrowing import Loan, has_workers, own_simulators
from ...capture.door import made_env
from ...capture.played import Played, played_view
from ...core.arrays import Array
from ...core.checks import InputError, flag, whole
from ...core.randomness import seeded_globally
from ...envs.simulators.base import watched_by
from ...exact.actions import DiscreteActions
from ...exact.derived import with_limits
from ...exact.policy_values import PolicyValues
from ...exact.presentation import Presentation
from ...exact.problem import Problem
from ...policies.adapt import as_policy, has_predict, knows_the_state
from ...policies.answers import Output, read_output
from ...policies.base import GreedyModel, PolicyAdapter
from ...policies.functions import FunctionAdapter
from ...policies.view import View
from ..controllers import has_open_bracket
from ..forfeits import check_no_error, forfeit_note
from ..mistakes import Mistake, costliest_mistakes
from ..notebook import summary_html
from ..solution import bounded, named_if_optimal
from .agent_memory import AgentMemory
from .batching import can_share_a_batch
from .costs import Costs
from .episodes import WIDEST, Step, generator_for, play
from .intervals import Extremes, interval, interval_of_returns
from .players import ByObservation, ByState, Move, Player
from .policy_check import GoesBy, can_be_played, what_it_goes_by
from .rollout_envs import Real, Simulated, rows_of
from .tracking import Tracker, check_usual_start

if TYPE_CHECKING:
    from pandas import DataFrame

WAVES = 30  # at least so many, where the episodes of a batch may depend on each other
UNBOUNDED = (
    "Bad play can lose without limit here, so no sample bounds the value from below. A time limit "
    "or a discount gives a finite `low`."
)
READS_MORE = (
    "The agent goes by more than its arguments, so it was played in the environment itself and "
    "scored by its returns alone."
)


class Tally:
    """What the episodes earned and cost, and what the agent did in each state."""

    def __init__(self, view: View, episodes: int) -> None:
        self.problem, self.costs = view.problem, Costs(view)
        self.returns, self.regrets = np.zeros(episodes), np.zeros(episodes)
        self.lengths, self._was_masked = np.zeros(episodes, np.int64), np.zeros(episodes, bool)
        space, rows = self.problem.action_space, len(self.costs.gaps)
        self._is_discrete = isinstance(space, DiscreteActions)
        self.was_cut = 0.0  # the discount at which episodes were cut, if any were
        # By row, each action's discounted count; or for a `Box` the visits, actions and costs.
        self._sums = np.zeros((rows, space.n if isinstance(space, DiscreteActions) else 3))

    def add(self, step: Step) -> None:
        problem, live, count = self.problem, np.flatnonzero(step.live), len(step.live)
        costs = self.costs.of(step.places, np.full(count, step.step), step.move.own)[live]
        self.returns[step.first + live] += step.weight * step.rewards[live]
        self.regrets[step.first + live] += step.weight * costs
        self.lengths[step.first + live] += 1
        if step.is_cut and not step.terminated[live].all():
            self.was_cut = step.weight * problem.objective.discount
        at = step.places.at
        rows = (problem.grid.nearest_rows(at) if problem.grid else rows_of(step.places, count))[
            live
        ]
        deciding = rows < self.costs.count
        rows, actions = rows[deciding], step.move.own[live][deciding]
        staged = rows + min(step.step, problem.objective.stages - 1) * self.costs.count
        if self._is_discrete:
            self._was_masked[step.first + live[deciding]] |= ~problem.index.legal[rows, actions]
            np.add.at(self._sums, (staged, actions), step.weight)
        else:
            np.add.at(
                self._sums, staged, np.column_stack([np.ones(len(rows)), actions, costs[deciding]])
            )

    @property
    def forfeits(self) -> int:
        """How many episodes had a masked action."""
        return int(self._was_masked.sum())

    @property
    def least_cost(self) -> float:
        """Of an episode. It is negative where a masked action beats the best legal one."""
        least = float(self.costs.gaps.min(where=np.isfinite(self.costs.gaps), initial=0))
        return min(least, float(self.regrets.min())) if least < 0 else 0.0

    def values(self) -> PolicyValues:
        """As far as they were sampled."""
        values, sums = PolicyValues(lambda: self.problem.optimum), self._sums
        visits = sums.sum(axis=1) if self._is_discrete else sums[:, 0]
        means = sums / np.where(visits > 0, visits, 1)[:, None]
        values.visits, values.error = visits / len(self.returns), 0.0
        if self._is_discrete:
            values.choices = means
            values.costs = (means * np.where(means > 0, self.costs.gaps, 0)).sum(axis=1)
        else:
            values.choices, values.costs = means[:, 1:2], means[:, 2]
        return values

    def step_extremes(self) -> Extremes:
        """Of an episode with one reward, or one mistake."""
        problem, costliest = self.problem, self.costs.greatest
        if problem.tabular is None:  # it is won or lost
            return Extremes(0.0, 1.0, costliest)
        table, optimal = problem.tabular.table, problem.optimum.value
        paid = table.reward[table.graph.per_edge(table.weights(1.0 * table.legal) > 0)]
        # Where play goes on for good, one reward is only a small part of a return.
        ends = (optimal, optimal) if self.was_cut else (float(paid.min()), float(paid.max()))
        return Extremes(min(ends[0], optimal - costliest), max(ends[1], optimal), costliest)

    def episode_extremes(self, step: Extremes, own: Array | None) -> Extremes:
        """From whatever state it reaches, an episode may go on as well or as badly as any can.

        Where play can lose without limit, only the policy's `own` values by row give a bound.
        """
        problem, best = self.problem, self.problem.optimum
        worst = problem.tabular.worst_values if problem.tabular else np.zeros(1)
        worst = own if worst is None else worst
        greatest = max(step.greatest_return, float(best.values[np.isfinite(best.values)].max()))
        if worst is None:
            return Extremes(-np.inf, greatest, np.inf)
        met = np.isfinite(best.values) & np.isfinite(worst)  # play cannot reach the others
        values, worst = best.values[met], np.broadcast_to(worst, met.shape)[met]
        costliest = max(step.greatest_cost, float((values - worst).max(initial=0)))
        return Extremes(float(worst.min(initial=step.least_return)), greatest, costliest)

    def slack(self) -> float:
        """For the optimum's own error, and for what was cut off."""
        best = self.problem.optimum
        if not self.was_cut:
            return best.error
        rest = np.abs(best.values).max() + self.costs.greatest / (
            1 - self.problem.objective.discount
        )
        return float(best.error + self.was_cut * rest)


class Estimate:
    """An agent's score, from sampled episodes. It is not exact.

    Attributes:
        value: the estimate of its expected payoff from the start.
        low: with `high`, a 95% interval for that.
        optimal: the exact optimum.
        is_upper_bound: whether state is hidden, so that `optimal` and `regret` are at most these.
        episodes: how many were played.
        note: what else a reader must know, or "".
    """

    def __init__(
        self,
        played: Played,
        tally: Tally,
        width: int,
        policy: PolicyAdapter,
        exact: PolicyValues | None = None,
        may_know_more: bool = False,
    ) -> None:
        """Sum up `tally`, whose episodes shared batches of `width`.

        Args:
            exact: the policy's own values, if it is a name or a table.
            may_know_more: whether the agent may read what the optimal one cannot.
        """
        self._policy = policy
        view, self._tally, self.episodes = played.view, tally, len(tally.returns)
        self.optimal, self._values = view.problem.optimum.value, tally.values()
        check_no_error(view.problem, self._values)
        pays = view.reward is not None or played.may_pay
        self._has_returns = played.agent_view is None or not pays
        step = tally.step_extremes()
        own = exact.values if exact is not None and np.isfinite(exact.value) else None
        episode = tally.episode_extremes(step, own)
        if may_know_more:
            found = interval_of_returns(tally.returns, episode, width)
        else:
            returns = tally.returns if self._has_returns else None
            found = interval(
                returns, tally.regrets, self.optimal, step, episode, width, tally.least_cost
            )
        slack = tally.slack()
        self.value, self.low, self.high = found.value, found.low - slack, found.high + slack
        self.is_upper_bound = played.may_hide or has_open_bracket(view)
        notes = [
            Presentation(view.problem).note(self.is_upper_bound, pays),
            UNBOUNDED * np.isinf(episode.least_return).item(),
        ]
        notes += [READS_MORE * may_know_more, policy.note]
        notes += [forfeit_note(tally.forfeits / self.episodes, view.problem)]
        self.note = " ".join(filter(None, notes))

    @property
    def regret(self) -> float:
        return self.optimal - self.value

    def mistakes(self, count: int = 10) -> list[Mistake]:
        """The states where the sampled episodes lost the most, worst first."""
        return costliest_mistakes(self._tally.problem, self._values, whole("count", count, 0))

    def to_frame(self) -> "DataFrame":
        """By episode: its discounted `return` and `regret`, and its `length`."""
        from pandas import DataFrame

        tally = self._tally
        returns: Array | float = tally.returns if self._has_returns else np.nan
        columns = {"return": returns, "regret": tally.regrets, "length": tally.lengths}
        return DataFrame(columns).rename_axis("episode")

    def __repr__(self) -> str:
        note = f", note={self.note!r}" if self.note else ""
        optimal, regret = (bounded(x, self.is_upper_bound, 6) for x in (self.optimal, self.regret))
        return (
            f"Estimate(value={self.value:.6g}, low={self.low:.6g}, high={self.high:.6g}, "
            f"optimal={optimal}, regret={regret}, episodes={self.episodes}{note})"
        )

    def _repr_html_(self) -> str:
        figures = {
            "value": f"{self.value:.6g}",
            "95% interval": f"{self.low:.6g} to {self.high:.6g}",
            "optimal": bounded(self.optimal, self.is_upper_bound, 6),
            "regret": bounded(self.regret, self.is_upper_bound, 6),
        }
        title = f"Estimate from {self.episodes:,} episodes"
        return summary_html(title, figures, self.note, self.mistakes(3))


def _player(
    agent: Any, played: Played, deterministic: bool, output: Output, rng: np.random.Generator
) -> Player:
    agent = named_if_optimal(agent, played.view) if played.agent_view is None else agent
    if knows_the_state(agent):
        return ByState(as_policy(agent, played.view, deterministic, output), rng)
    # An object with predict() samples for itself, so no distribution need be read.
    greedy = deterministic or (has_predict(agent) and not output)
    policy = as_policy(agent, played.agent_view or played.view, greedy, output)
    assert isinstance(policy, FunctionAdapter)
    return ByObservation(policy, deterministic or isinstance(agent, GreedyModel), rng)


def _goes_by(env: Any, player: Player, episodes: int) -> GoesBy | None:
    """None for a policy that we know to play each episode of a batch on its own."""
    if not isinstance(player, ByObservation) or player.policy.is_independent:
        return None
    found = what_it_goes_by(env, player.policy, player.deterministic, episodes)
    source = player.policy.source
    if found is not GoesBy.ARGUMENTS and hasattr(source, "reset") and not player.is_told_of_starts:
        raise InputError(
            f"{type(source).__name__} goes by more than its arguments, and nothing would call its "
            "reset(). Let it take `episode_start`, and reset itself where that is true."
        )
    return found


def _reward_scale(played: Played) -> float:
    """What a running normaliser multiplies each reward by. Ask while the environment is lent."""
    rewards = np.array([-3.0, 0.5, 1.0, 1e6])
    scales = (
        rewards / rewards if played.view.reward is None else played.view.reward(rewards) / rewards
    )
    if played.may_pay or not np.allclose(scales, scales[0]):
        raise InputError(
            "This agent goes by more than its arguments, so only its returns can score it, and a "
            "wrapper normalises those. Remove that wrapper."
        )
    return float(scales[0])


def _real_steps(
    env: Any, played: Played, player: Player, episodes: int, width: int, seed: int, unscale: bool
) -> Generator[Step, None, None]:
    """Play in the environment itself, which is then put back as it was."""
    view = played.agent_view or played.view
    if has_workers(env) and any(each.random_starts for each in own_simulators(env)):
        raise InputError(
            "This agent must be played in the environments of other processes, which have "
            "random_starts. Pass one that is made in this process."
        )
    arena, held, stdout = Real(env, view, seed, Tracker(played)), [], sys.stdout
    with Loan(env, seed).lent(), redirect_stdout(stdout):
        check_usual_start(played)
        scale = _reward_scale(played) if unscale else 1.0
        for step in play(arena, player, episodes, width):
            step = step._replace(rewards=step.rewards / scale)
            if view.action is None:
                yield step
            else:  # `view.action` borrows the same wrappers, so it must wait until they are back
                held.append(step)
    for step in held:
        given = step.move.given
        yield step._replace(move=Move(given, view.own_actions(arena.states(step.places), given)))


def estimate(
    env: Any,
    agent: Any,
    *,
    episodes: int = 1000,
    seed: int | None = None,
    deterministic: bool = True,
    discount: float | None = None,
    output: str | None = None,
    **settings: Any,
) -> Estimate:
    """Any agent's value and regret in `env`, with a 95% interval, by playing episodes.

    The exact action values take most of the luck out, so few episodes are needed.

    Args:
        env: as for `solve`, or under a frame stack. It is left as it was.
        agent: anything that `evaluate` takes. It may remember, plan, draw random numbers and read
            `env`, in which it is then played.
        seed: for the episodes, and for the global generators while they are played.
        deterministic: passed on to `predict`; otherwise as for `evaluate`.
        discount: as for `solve`.
        output: as for `evaluate`.
        settings: as for `solve`.
    """
    episodes, rng = whole("episodes", episodes, 2, 10**8), generator_for(seed)
    deterministic, reading = flag("deterministic", deterministic), read_output(output)
    env, discount = made_env(env, discount, settings)
    if isinstance(env, Problem):
        played = Played(View.of(with_limits(env, None, discount)), [], [], 0)
    else:
        played = played_view(env, discount)
        if played.agent_view is not None and knows_the_state(agent):
            with Loan(env, 0).lent():
                check_usual_start(played)
    is_seeded = seed is not None
    return estimate_played(env, played, agent, episodes, rng, is_seeded, deterministic, reading)


@watched_by(None)
def estimate_played(
    env: Any,
    played: Played,
    agent: Any,
    episodes: int,
    rng: np.random.Generator,
    is_seeded: bool,
    deterministic: bool,
    output: Output,
    likeliest: bool = False,
) -> Estimate:
    """`estimate`, from checked arguments. With None for `env`, our simulator is played.

    With `likeliest`, probabilities stand for their likeliest action.
    """
    if knows_the_state(agent):  # no wrapper comes between
        played = played._replace(agent_view=None)
    player, tally = _player(agent, played, deterministic, output, rng), Tally(played.view, episodes)
    if likeliest and isinstance(player, ByObservation):
        player.policy.reader.has_distribution = True
    env_seed, global_seed = rng.integers(2**31, size=2).tolist()
    with ExitStack() as stack:
        if is_seeded:
            stack.enter_context(seeded_globally(global_seed))
        stack.enter_context(player.policy.resting())
        is_checked = isinstance(player, ByObservation) and not player.policy.is_independent
        memory = AgentMemory(player.policy.source if is_checked else None)
        goes_by = _goes_by(env, player, episodes)
        may_know_more = goes_by is GoesBy.ANYTHING and can_be_played(env, player.policy.view)
        width = min(episodes if goes_by is None else max(episodes // WAVES, 1), WIDEST)
        if may_know_more or played.agent_view is not None:
            width = min(width, env.num_envs if played.layers else 1)
            steps = _real_steps(env, played, player, episodes, width, env_seed, may_know_more)
        else:
            if isinstance(player, ByObservation) and goes_by is not None:
                width = width if goes_by is GoesBy.ARGUMENTS and can_share_a_batch(player) else 1
            steps = play(Simulated(player.policy.view, width, env_seed), player, episodes, width)
        memory.restore()
        for step in stack.enter_context(closing(steps)):
            tally.add(step)
    exact = player.values if isinstance(player, ByState) else None
    width = 1 if goes_by is None else width
    return Estimate(played, tally, width, player.policy, exact, may_know_more)
