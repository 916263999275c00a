"""The public questions: what is best, and how good is this?"""

from dataclasses import replace
from typing import cast, get_args

from ..capture.door import has_setting, resolve, view_of
from ..capture.target import Target
from ..core.checks import InputError, flag, number, one_of
from ..exact import export
from ..exact.objective import Criterion
from ..exact.pomdp.optimum import Effort
from ..exact.problems.derived import with_objective
from ..policies.user_code.answers import Output, read_output
from ..policies.view import View
from .result import Evaluation
from .rollout.policy_check import adapter_for
from .solution import Solution


def own_or_ours(env: object, settings: dict[str, object], **given: object) -> list[object]:
    """Return these arguments, but move to `settings` those that are the environment's own."""
    own = {k: v for k, v in given.items() if v is not None and has_setting(env, k)}
    settings.update(own)
    return [None if name in own else value for name, value in given.items()]


def target_under(
    env: object,
    discount: float | None,
    criterion: object,
    temperature: object,
    settings: dict[str, object],
) -> Target:
    """Return the target of `env` under the objective that a user asks for."""
    target = resolve(env, discount, settings)
    if criterion is None and temperature is None:
        return target
    chosen = None if criterion is None else one_of("criterion", criterion, get_args(Criterion))
    if chosen in ("average", "total") and discount not in (None, 1):
        raise InputError(
            f"discount is {discount}, but the {chosen} reward has none. Leave out one of the two."
        )
    warmth = 0.0 if temperature is None else number("temperature", temperature, 0, 1e100)
    problem = with_objective(target.view.problem, cast(Criterion | None, chosen), warmth)
    return target._replace(view=replace(target.view, problem=problem))


def solve(
    env: object,
    *,
    discount: float | None = None,
    criterion: str | None = None,
    temperature: float | None = None,
    seconds: float | None = None,
    **settings: object,
) -> Solution:
    """Find the best that any agent can do in an environment, and a policy that does it.

    The value is the expected sum of the rewards that the outermost `step` returns. Wrappers and
    time limits count, but running normalisers of rewards are seen through. In a game of two
    players the optimum is the best reply to the environment's opponent.

    Where state is hidden, a search may close in on the optimum from both sides. It stops when they
    agree to a millionth, or after a fixed amount of work of about ten seconds. Ctrl-C stops it
    sooner, and the bracket that is returned then holds too.

    Args:
        env: A finite Gymnasium environment, or a vector environment or SB3 `VecEnv` of them. It may
            also be the class of an environment or a game, or any name that the command line takes:
            a game's name, a Gymnasium id, or `file.py:Name` or `module:Name`, which is imported.
        discount: The discount, in place of the game's own. That is 1 unless the game says
            otherwise.
        criterion: With `"average"`, a value is the long-run reward for each step, and where an
            episode ends play goes on from a fresh start. That is the default for a task that never
            ends and has no discount. Otherwise it is `"total"`, or with a discount `"discounted"`.
            The first two leave out the game's own discount.
        temperature: Each decision is also paid this times its entropy, in nats. The optimal policy
            is then a random one.
        seconds: How long that search may take, in place of the fixed amount of work.
        **settings: Those to make the environment with. They are taken only with a name or a class.
            If it has one named `criterion`, `temperature` or `seconds`, that name is the setting.

    Returns:
        A `Solution`, with the optimal `value`, `q_values` and `predict`.

    Raises:
        InputError: If the environment is not finite or is too large, or has a wrapper that cannot
            be honoured exactly. The message gives the way forward.

    Warns:
        InexactWarning: If `error` is wider than 1e-10 of the value's scale.
    """
    asked = {"criterion": criterion, "temperature": temperature, "seconds": seconds}
    kind, warmth, limit = own_or_ours(env, settings, **asked)
    effort = Effort(None if limit is None else number("seconds", limit, 0), True)
    return Solution(target_under(env, discount, kind, warmth, settings).view, effort)


def evaluate(
    env: object,
    policy: object,
    deterministic: bool = True,
    *,
    discount: float | None = None,
    criterion: str | None = None,
    temperature: float | None = None,
    output: str | None = None,
    **settings: object,
) -> Evaluation:
    """Find a policy's true value and regret, without sampling.

    The value is the expected return of really playing `policy` in `env`. That needs one answer for
    each observation and `state`, so code of your own is first played for a few episodes and
    checked. The environment and the global random generators are then put back as they were.

    Args:
        env: As for `solve`. Observation and action wrappers are applied as in training.
        policy: An SB3 model; any object with SB3's `predict`; a policy's name, such as `"random"`;
            an array or a dict by state; or a torch module or a function, of a batch of
            observations or of one. Those last give actions, probabilities or a torch distribution.
        deterministic: Whether to score the policy's greedy action. With `False`, its own action
            distribution is scored.
        discount: As for `solve`.
        criterion: As for `solve`.
        temperature: As for `solve`. A greedy action has no entropy, so score a model's own
            distribution with `deterministic=False`.
        output: `"logits"` or `"q"`, if that is what the policy's floats are. Masks apply to both.
        **settings: As for `solve`.

    Returns:
        An `Evaluation`, with `value`, `optimal` and `regret`, and where the regret arises.

    Raises:
        InputError: If `solve` would refuse `env`, or if the policy reads the environment,
            keeps a memory outside its `state`, has too many histories, is random or depends on the
            rest of its batch. `estimate` scores those.
    """
    kind, warmth = own_or_ours(env, settings, criterion=criterion, temperature=temperature)
    target = target_under(env, discount, kind, warmth, settings)
    return evaluate_target(
        target, policy, flag("deterministic", deterministic), read_output(output)
    )


def evaluate_target(
    target: Target,
    policy: object,
    deterministic: bool = True,
    output: Output = None,
    game: View | None = None,
) -> Evaluation:
    """Carry out `evaluate`. A user's code is first played, in our simulator if there is no other.

    The optimum is that of `game`, if the target has wrappers that are the agent's own.

    Raises:
        NotExact: if a user's code does not play as it is listed.
    """
    adapter = adapter_for(target, policy, deterministic, output)
    return Evaluation(adapter, adapter.evaluate(), deterministic, game, target)


def to_arrays(env: object) -> export.Arrays:
    """Export a finite environment as SciPy sparse matrices, with any opponent folded in.

    Args:
        env: As for `solve`, with no time limit.

    Returns:
        A record of the transition matrices `P`, the rewards `R`, the `discount`, the `start`
            distribution, and the `start_reward` that is earned before the first decision. `P` has a
            matrix for each action, and `R` is (states, actions), with minus infinity for a masked
            action. The states are the rows of `solve(env).observations`, and then one in which all
            play ends.

    Raises:
        InputError: If the environment is not finite, or has a time limit.
    """
    problem = view_of(env).problem
    if problem.tabular is None:
        fix = f" Set {problem.box.action_space.discrete_setting}." if problem.box else ""
        raise InputError(f"This game is not finite, so it has no matrices.{fix}")
    if problem.objective.stages > 1:
        raise InputError(
            "Matrices cannot hold a TimeLimit. Pass from_env(env).unwrapped to leave it out."
        )
    return export.to_arrays(problem.tabular.unrolled())
