"""Small work needs no compiler, and gives what compiled code gives."""

import json
import os
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from hypothesis import given, settings
from hypothesis import strategies as st

import exactgym
from exactgym.core.jit import Kernel
from exactgym.exact import dispatch, opponents
from exactgym.exact.solver.graph import Graph
from exactgym.exact.solver.induction import carry_forward, induct
from exactgym.exact.tables.build import build_table
from exactgym.exact.tables.fix_opponent import fix_opponent
from exactgym.exact.tables.table import DECISION, FINAL, Table
from exactgym.games import DiceRace, FencingRelay, GoaliePull, Pig
from helpers import CASES, case, cli, make, python


@contextmanager
def uncompiled(mode="never"):
    """Run every kernel as it runs in a new process with small work, on problems of its own."""
    modules = [module for name, module in sys.modules.items() if name.startswith("exactgym.")]
    kernels = {x for module in modules for x in vars(module).values() if type(x) is Kernel}
    before = {each: each._run for each in kernels}
    for each in kernels:
        each._run = each._run_or_switch
    try:
        with mock.patch.dict(os.environ, EXACTGYM_COMPILE=mode):
            yield
    finally:
        for each, run in before.items():
            each._run, each._next_look = run, -1.0
        dispatch._latest.clear()


def both_ways(work):
    compiled = work()
    with uncompiled():
        spent = Kernel.all_spent
        plain = work()
        assert Kernel.all_spent > spent
    return zip(compiled, plain, strict=True)


def arrays_of(table):
    return *table.graph.arrays, table.states, table.kind, table.prob, table.reward, table.legal


@pytest.mark.parametrize(
    "game",
    [
        DiceRace(target=30),
        DiceRace(target=9, floor=-3, dice=[[0, 0, 5], [-2, 3], [1]], turns="coin"),
        DiceRace(target=9, dice="equal-sum"),
        FencingRelay(targets=(3, 6, 9)),
        GoaliePull(ticks=12, lead=-1),
        Pig(target=12),
    ],
)
def test_tables_are_identical(game):
    def tables():
        own = build_table(game.hosting("standard"))
        yield from arrays_of(own)
        rng, (rows, actions) = np.random.default_rng(0), own.legal.shape
        mix = rng.random((rows, actions)) * (rng.random((rows, actions)) < 0.7)
        for opponent in (None, rng.integers(actions, size=rows), mix) if game.players == 2 else ():
            yield from arrays_of(fix_opponent(own, game, opponent))

    for compiled, plain in both_ways(lambda: list(tables())):
        np.testing.assert_array_equal(plain, compiled, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "extra"),
    [(name, {}) for name in CASES if "continuous" not in name]
    + [("race-second", {"max_episode_steps": 3})],
)
def test_games_have_the_same_values_and_seeded_episodes(name, extra):
    def results():
        env = case(name, **extra)
        result, played = exactgym.evaluate(env, "random"), []
        env.reset(seed=1), env.action_space.seed(1)
        for _ in range(100):
            observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            played += [*np.ravel(observation), reward, terminated]
            if terminated or truncated:
                env.reset()
        return played, result.value, result.optimal, result.visits

    episodes, *numbers = both_ways(results)
    assert episodes[0] == episodes[1]
    for compiled, plain in numbers:
        np.testing.assert_allclose(plain, compiled, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(
    ("game", "is_compiled"),
    [
        (DiceRace(target=8), False),
        (DiceRace(target=80, dice=[[1, 2, 3, 4, 5, 6], [1, 1, 1, 6, 6, 7]]), True),
        (Pig(target=8), True),
    ],
    ids=["clear gaps", "gaps near the tolerance", "cycles"],
)
def test_an_equilibrium_is_compiled_where_rounding_could_pick_its_actions(
    game, is_compiled, monkeypatch
):
    table, spy = build_table(game), mock.Mock(wraps=opponents.reproducibly)
    monkeypatch.setattr(opponents, "reproducibly", spy)
    monkeypatch.setattr(opponents, "compile_mode", lambda: "auto")
    compiled = opponents.solve_minimax(game, table).actions
    assert spy.called == is_compiled
    if not is_compiled:
        with uncompiled():
            assert (opponents.solve_minimax(game, table).actions == compiled).all()


def acyclic_table(rng, nodes=25, actions=3):
    """Whole rewards and odds in quarters, so that there are exact ties."""
    rank = rng.permutation(nodes)
    kind = np.where(rank < 2, FINAL, DECISION).astype(np.int8)
    rows = np.flatnonzero(kind == DECISION)
    successor = [rng.choice(np.flatnonzero(rank < rank[n]), 2 * actions) for n in rows]
    edges = 2 * actions * len(rows)
    graph = Graph(
        np.append(0, actions * np.cumsum(kind == DECISION)),
        np.arange(0, edges + 1, 2),
        np.concatenate(successor).astype(np.uint32),
    )
    prob, reward = np.tile([0.25, 0.75], edges // 2), 1.0 * rng.integers(-1, 2, edges)
    legal = rng.random((len(rows), actions)) < 0.7
    return Table(graph, np.arange(nodes)[None], kind, prob, reward, legal, int(rank.argmax()))


@settings(max_examples=20)
@given(st.integers(0, 2**31), st.sampled_from([1.0, 0.9]), st.sampled_from([1.0, 1e9]))
def test_induction_by_levels_has_the_same_values_bounds_policy_and_visits(seed, discount, scale):
    def results():
        rng = np.random.default_rng(seed)
        table = acyclic_table(rng)
        equations = table.equations(discount, scale * table.reward)
        weight = table.weights(rng.dirichlet(np.ones(3), len(table.legal)) * table.legal)
        best, played = induct(table.without_forfeits(equations)), induct(equations, weight)
        visits = carry_forward(equations, weight, rng.random(table.graph.nodes))
        policy = best.policy * (discount == 1)  # a discount leaves ties to rounding
        gain, slack = table.without_forfeits(equations).advantages(played.values)
        miss = equations.misses(played.values, np.full(table.graph.nodes, 3))
        bounds = slack, best.errors, played.errors
        return best.values, played.values, gain, miss, *bounds, visits, policy

    best, played, gain, miss, *rest = both_ways(results)
    for compiled, plain in (best, played, gain, miss):
        np.testing.assert_allclose(plain, compiled, rtol=0, atol=1e-13 * scale)
    for (compiled, plain), share in zip(rest, (0.5, 0.2, 0.2, 1e-13, 0), strict=True):
        np.testing.assert_allclose(plain, compiled, rtol=share, atol=1e-25 * scale)


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.sampled_from([0.9, 0.999]), st.sampled_from([None, 4]))
def test_random_matrices_have_the_same_values(seed, discount, horizon):
    def results():
        rng = np.random.default_rng(seed)
        odds = rng.random((3, 8, 8)) * (rng.random((3, 8, 8)) < 0.3) + np.eye(8)[rng.permutation(8)]
        env = exactgym.from_arrays(
            odds / odds.sum(axis=2, keepdims=True), rng.normal(size=(8, 3)), discount=discount
        )
        env = env if horizon is None else TimeLimit(env, horizon)
        result = exactgym.evaluate(env, "random")
        return result.value, result.optimal, result.values, result.visits

    for compiled, plain in both_ways(results):
        np.testing.assert_allclose(plain, compiled, rtol=1e-9, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["q-learning", "model-based"])
def test_training_runs_no_kernel_uncompiled_and_could_learn_alike_without(agent):
    def results():
        env = case("relay")
        env.reset()  # the table is the same either way
        spent = Kernel.all_spent
        model = exactgym.train(env, agent, steps=2000)
        return Kernel.all_spent - spent, exactgym.evaluate(env, model).value

    with uncompiled("auto"):
        seconds, value = results()
    assert seconds == 0
    with uncompiled():
        assert results()[1] == pytest.approx(value, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "run"])
def test_a_stored_run_has_the_same_bits_as_if_all_were_compiled(command, tmp_path):
    (study := tmp_path / "study.toml").write_text(
        'seeds = 1\nsteps = 2000\n[[games]]\nname = "dice-race"\nsettings = { target = 30 }\n'
        '[[agents]]\nname = "q-learning"'
    )
    alone = "dice-race", "--agent", "q-learning", "--set", "target=30", "--steps", 2000
    stored = []
    for mode in ("always", "auto"):
        with uncompiled(mode):
            exactgym.evaluate(make("DiceRace", target=30), "random")  # it keeps its optimum
            given = alone if command == "train" else (study, "--workers", 1)
            assert cli(command, *given, "--out", tmp_path / mode).status == 0
        (path,) = (tmp_path / mode).glob("**/run.json")
        stored.append(json.loads(path.read_text()) | {"seconds": 0, "checksum": "of those"})
    assert stored[0] == stored[1]


START = "import json, sys, exactgym, gymnasium as gym, numpy as np\n"
FIRST_ANSWERS = {
    "solve": """
print(exactgym.solve(gym.make("FrozenLake-v1")))
rng = np.random.default_rng(0)
P, R = rng.dirichlet(np.ones(10), (3, 10)), rng.random((10, 3))
print(exactgym.solve(exactgym.from_arrays(P, R, discount=0.9)))
from exactgym.experiments.cli import app
for game in ("dice-race", "fencing-relay", "time-trial"):
    app(["solve", game], standalone_mode=False)
""",
    "evaluate": """
env = gym.make("exactgym/DiceRace-v0")
for policy in ("random", np.arange(10_000) % 3, lambda seen: 1 * (seen[..., 2] > 0)):
    result = exactgym.evaluate(env, policy)
    print(result, result.visits, result.mistakes())
""",
    "step": """
for game in ("DiceRace", "FencingRelay", "TimeTrial"):
    env = gym.make(f"exactgym/{game}-v0")
    env.reset(seed=0), env.action_space.seed(0)
    for _ in range(1000):
        env.step(env.action_space.sample())[2] and env.reset()
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FIRST_ANSWERS)
def test_a_first_answer_does_not_even_import_numba(empty_cache, name):
    python(f"{START}{FIRST_ANSWERS[name]}assert 'numba' not in sys.modules")


# The clock moves by a millisecond for each call, and any kernel switches after `calls` of its own.
SWITCHING = """
import itertools
from exactgym.core import jit
jit.thread_time, jit.IN_PYTHON, jit.IN_NUMPY = itertools.count(0, 1e-3).__next__, 0, 0
jit.STARTING, jit.LOADING, jit.COMPILING = 0, 0, {calls} * 1e-3
jit.CachedKernel.tally = jit.CachedKernel.exists = lambda *_: 0
"""
PLAYING = """
env = gym.make("exactgym/FencingRelay-v0", targets=(4, 8, 12))
played = [env.reset(seed=0)[0].tolist()]
for step in range(300):
    observation, reward, terminated, *_ = env.step(int(env.unwrapped.action_masks().argmax()))
    played += [observation.tolist(), reward]
    terminated and env.reset()
print(json.dumps([played, "numba" in sys.modules]))
"""


@pytest.mark.slow
def test_switching_while_a_table_is_built_or_played_changes_no_episode(monkeypatch):
    monkeypatch.delenv("EXACTGYM_COMPILE")
    (early, has_numba), (never, has_numba_too) = (
        json.loads(python(START + SWITCHING.format(calls=calls) + PLAYING)) for calls in (9, 10**9)
    )
    assert (has_numba, has_numba_too) == (True, False)
    assert early == never


# Numba starts, and compiles, for the first kernel that is called from within the module `inside`.
CAPTURING = """
import os, random, traceback
from exactgym.core import jit
urandom, is_late = os.urandom, {is_late}

def is_due(*_):
    callers = (frame.f_globals["__name__"] for frame, _ in traceback.walk_stack(None))
    return is_late and not jit.Kernel.has_numba and "exactgym.{inside}" in callers

jit.Kernel._is_due, jit.LOADING = is_due, -1

class Bonus(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + (np.random.random() < 0.25), *rest

def states():
    return random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]

env, before = {env}, states()
value = exactgym.evaluate(env, lambda observation: observation % 3).value
assert states() == before and os.urandom is urandom
assert ("numba" in sys.modules) == is_late
if is_late:  # it must know the real functions, for a user's own code
    import numba
    assert 0 <= numba.njit(lambda: np.random.random() * random.random())() < 1
print(value)
"""
RACE = "gym.make('exactgym/DiceRace-v0', target=8, observation='index')"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "inside"),
    [(RACE, "evaluation.rollout.policy_check"), (f"Bonus({RACE})", "capture.search.breadth_first")],
    ids=["policy check", "capture"],
)
def test_compiling_while_draws_are_watched_disturbs_nothing(empty_cache, env, inside):
    late, never = (
        float(python(START + CAPTURING.format(is_late=is_late, env=env, inside=inside)))
        for is_late in (True, False)
    )
    assert late == pytest.approx(never, abs=1e-12)
