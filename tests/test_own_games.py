"""Users' games, `P` tables and arrays, against QuantEcon and brute force."""

import itertools
import runpy
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given
from hypothesis import strategies as st
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse
from stable_baselines3.common.env_checker import check_env

import exactgym
from exactgym import Game, InputError, Outcome, evaluate, from_arrays, solve
from helpers import ROOT, assert_mean_is, case, first_episodes, make

Gambler = runpy.run_path(str(ROOT / "examples/gambler.py"))["Gambler"]
seeds = st.integers(0, 2**32 - 1)


def game(moves, **fields):
    """From {state: {action: [outcomes]}}."""
    methods = {
        "actions": lambda self, s: moves.get(s, {}),
        "outcomes": lambda self, s, a: moves[s][a],
    }
    return type("Tiny", (Game,), {"start": next(iter(moves))} | methods | fields)


def random_mdp(seed, cyclic=True):
    dice = np.random.default_rng(seed)
    n, actions = dice.integers(2, 12), dice.integers(1, 4)
    P = dice.random((actions, n, n)) * (dice.random((actions, n, n)) < 0.4)
    P = P if cyclic else np.triu(P, 1)
    P[:, :, -1] += P.sum(axis=2) == 0
    R = dice.normal(size=(n, actions))
    R[-1] *= cyclic
    return P / P.sum(axis=2, keepdims=True), R, dice


@given(seeds, st.booleans(), st.sampled_from([0, 0.5, 0.95, 0.999]))
def test_solve_and_evaluate_match_quantecon(seed, cyclic, discount):
    P, R, dice = random_mdp(seed, cyclic)
    peer, env = DiscreteDP(R, P.transpose(1, 0, 2), discount), from_arrays(P, R, discount)
    policy, truth = dice.integers(len(P), size=len(R)), peer.solve("policy_iteration").v
    best, result = solve(env), evaluate(env, lambda o: policy[o])
    close = {"abs": 1e-10 * max(1, np.abs(truth).max())}
    assert best.values == pytest.approx(truth, **close)
    assert best.value == pytest.approx(truth[0], **close)
    assert result.values == pytest.approx(peer.evaluate_policy(policy), rel=1e-10, **close)
    assert result.regret_by_state.sum() == pytest.approx(result.regret, rel=1e-10, **close)


@pytest.mark.filterwarnings("ignore:infinite horizon")
@given(seeds, st.integers(1, 6), st.sampled_from([0.9, 1]))
def test_a_time_limit_matches_backward_induction(seed, limit, discount):
    P, R, _ = random_mdp(seed)
    values, _ = backward_induction(DiscreteDP(R, P.transpose(1, 0, 2), discount), limit)
    best = solve(gym.wrappers.TimeLimit(from_arrays(P, R, discount), limit))
    for step in range(limit):
        assert best.q_values(best.observations, step=step).max(axis=1) == pytest.approx(
            values[step], abs=1e-12
        )


@given(seeds, st.sampled_from([1, -1]))
def test_undiscounted_loops_match_brute_force(seed, sign):
    # Rewards come only on the way out, so idling for ever is always possible and worth 0.
    dice = np.random.default_rng(seed)
    n = dice.integers(1, 5)
    P = np.eye(n + 1)[dice.integers(n + 1, size=(2, n + 1, 2))].mean(axis=2)
    P[:, n] = np.eye(n + 1)[n]
    R = np.zeros(P.shape)
    R[:, :n, n] = sign * dice.normal(0.5, size=(2, n))
    env, values = from_arrays(P, R, 1), []
    for policy in map(np.array, itertools.product(range(2), repeat=n + 1)):
        step, total = P[policy, range(n + 1)], (P * R).sum(axis=2)[policy, range(n + 1)]
        for _ in range(20):
            step, total = step @ step, total + step @ total
        result = evaluate(env, lambda o, policy=policy: policy[o])
        assert result.values == pytest.approx(total, abs=1e-9)
        assert result.regret_by_state.sum() == pytest.approx(result.regret, abs=1e-9)
        values.append(total)
    assert solve(env).values == pytest.approx(np.max(values, axis=0), abs=1e-9)
    assert evaluate(env, solve(env)).values == pytest.approx(np.max(values, axis=0), abs=1e-9)


@given(seeds, st.sampled_from([1.0, 0.8]), st.booleans())
def test_two_player_games_match_brute_force(seed, discount, first):
    dice, n = np.random.default_rng(seed), 3
    moves = {
        s: {
            a: [
                Outcome(p, int(dice.integers(n)), dice.normal(), k == 0, bool(dice.integers(2)))
                for k, p in enumerate(dice.dirichlet([2] * 3))
            ]
            for a in "ab"
        }
        for s in range(n)
    }

    def value(*policies):
        step, paid = np.zeros((2 * n, 2 * n)), np.zeros(2 * n)
        for side, s in itertools.product(range(2), range(n)):
            for p, after, reward, ends, passes in moves[s][policies[side][s]]:
                paid[side * n + s] += p * reward * (-1) ** side
                step[side * n + s, (side ^ passes) * n + after] += p * discount * (not ends)
        return np.linalg.solve(np.eye(2 * n) - step, paid)[0 if first else n]

    policies = list(itertools.product("ab", repeat=n))
    table = np.array([[value(mine, theirs) for theirs in policies] for mine in policies])
    env_id = exactgym.register(
        game(moves, players=2, discount=discount, policies=lambda self: {"a": lambda s: "a"})
    )
    assert solve(gym.make(env_id, first=first)).value == pytest.approx(
        table.min(axis=1).max(), abs=1e-9
    )
    result = evaluate(gym.make(env_id, opponent="a", first=first), "a")
    assert [result.value, result.optimal] == pytest.approx(
        [table[0, 0], table[:, 0].max()], abs=1e-9
    )
    assert exactgym.exploitability(gym.make(env_id), "equilibrium") == pytest.approx(0, abs=1e-9)


def test_a_registered_game_gets_every_kind_of_environment():
    env_id = exactgym.register(Gambler)
    env, envs = gym.make(env_id, goal=16, start=4), gym.make_vec(env_id, 50_000, goal=16, start=4)
    check_env(env.unwrapped)
    best = solve(env)
    assert (env_id, best.value) == (
        "exactgym/Gambler-v0",
        pytest.approx(0.4**2, abs=1e-10),
    )  # bold play
    assert_mean_is(first_episodes(envs, lambda o: best.predict(o)[0])[0], best.value)
    assert exactgym.make_vec_env(env_id, 4).reset().tolist() == [49] * 4
    assert "state 4" in str(evaluate(env, "random").mistakes()[0])


@pytest.mark.parametrize("heads", [0.5, 0.51])
def test_a_slow_random_walk_matches_the_ruin_formula(heads):
    class Timid(Gambler):
        def actions(self, capital):
            return [1]

    ratio = (1 - heads) / heads
    truth = 30 / 200 if heads == 0.5 else (1 - ratio**30) / (1 - ratio**200)
    result = evaluate(Timid(200, heads, 30), "random")
    assert abs(result.value - truth) <= result.error <= 1e-10
    assert result.optimal == pytest.approx(truth, abs=1e-10)
    if heads == 0.5:
        assert result.episode_length == pytest.approx(30 * 170, rel=1e-10)


def test_discount_and_horizon():
    loop = {"on": {"stay": [(1, "on", 1)], "cash": [(1, "off", 2.5, True)]}}
    assert solve(game(loop, discount=0.9)).value == pytest.approx(10, abs=1e-10)
    assert solve(game(loop, horizon=4)).value == 5.5
    assert solve(game(loop, horizon=2, discount=0.9)).value == pytest.approx(1 + 0.9 * 2.5)


def test_a_vectorised_game_is_the_same_game():
    @dataclass(frozen=True)
    class FastGambler(exactgym.VectorGame):
        masked = True
        actions = tuple(map(str, range(1, 51)))

        def openings(self):
            yield Outcome(1.0, (37,))

        def legal(self, state):
            return np.arange(1, 51) <= np.minimum(state[0], 100 - state[0])[:, None]

        def outcomes(self, state, action):
            up, down = state[0] + action + 1, state[0] - action - 1
            yield Outcome(0.4, (up,), up == 100, up == 100)
            yield Outcome(0.6, (down,), ends=down == 0)

    assert solve(gym.make(exactgym.register(FastGambler))).value == pytest.approx(
        solve(Gambler(start=37)).value, abs=1e-10
    )


def test_a_vectorised_game_whose_states_never_end_is_refused():
    class Onward(exactgym.VectorGame):
        actions = ("on",)

        def openings(self):
            yield Outcome(1.0, (0,))

        def outcomes(self, state, action):
            yield Outcome(1.0, (state[0] + 1,))

    with pytest.raises(InputError, match="may never end"):
        solve(Onward)
    with pytest.raises(InputError, match="two-player VectorGame"):
        solve(type("Pair", (Onward,), {"players": 2, "discount": 0.9}))


def test_a_seed_lookup_stays_in_its_box_whatever_marks_an_ending():
    from exactgym.exact.mdp.build import _among_seeds, _boxed

    after, known = np.array([[[1, 1, 1, 9, -9], [0, 1, -(2**40), 0, 0]]]), np.empty((1, 5), int)
    _among_seeds(after, *_boxed(np.array([[0, 1, 2]]), 1), known)
    assert known.tolist() == [[1, -1, -1, -1, -1]]


def test_a_large_discounted_lake_matches_quantecon():
    env = gym.make("FrozenLake-v1", desc=generate_random_map(45, seed=1)).unwrapped
    moves = [(4 * s + a, *each) for s in env.P for a in range(4) for each in env.P[s][a]]
    pair, p, after, reward, _ = map(np.array, zip(*moves, strict=True))
    pairs = np.divmod(np.arange(4 * 45**2), 4)
    peer = DiscreteDP(
        np.bincount(pair, p * reward), sparse.csr_matrix((p, (pair, after))), 0.99, *pairs
    )
    best = solve(env, discount=0.99)
    assert best.values == pytest.approx(
        peer.solve("vi", epsilon=1e-12, max_iter=10**4).v, abs=1e-11
    )
    assert best.error < 1e-10


END = [(1, "end", 0, True)]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (game({"a": {"go": [(0.5, "a"), (0.4, "end", 1, True)]}}), "'go' at state 'a' sum to 0.9"),
        (game({"a": {"go": []}}), "'go' at state 'a' sum to 0"),
        (
            game({"a": {"go": [(1.5, "a"), (-0.5, "a")]}}),
            "'go' at state 'a' has the probability -0.5",
        ),
        (game({"a": {"go": [(np.nan, "a")]}}), "'go' at state 'a' has the probability nan"),
        (game({"a": {"go": [(1, "end", np.nan, True)]}}), "'go' at state 'a' has the reward nan"),
        (game({"a": {"go": [(1, "b")]}}), "state 'b' has no actions"),
        (game({"a": {"go": [(1, ["b"])]}}), "state 'a', action 'go'.*hashable"),
        (
            game({"a": {"go": [(1, "b")]}, "b": {"go": END}}, observe=lambda self, s: [0]),
            "state 'a' and state 'b'",
        ),
        (
            game(
                {0: {}},
                actions=lambda self, s: ["up"],
                outcomes=lambda self, s, a: [(1, s + 1)],
                max_states=99,
            ),
            "state 98, action 'up'.*never end",
        ),
        (game({"a": {"spin": [(1, "a", 1)], "go": END}}), "infinite.*'spin' at state 'a'"),
        (
            game({"a": {"up": [(1, "b", 2)]}, "b": {"up": [(1, "a", -1)]}}),
            "infinite.*'up' at state 'a'",
        ),
        (game({"a": {"spin": [(1, "a", -1)]}}), "minus infinite.*'spin' at state 'a'"),
        (game({"a": {"x": [(1, "b", -1)]}, "b": {"y": END}}), "forfeit"),
        (game({"a": {"x": [(1, "b", -3)]}, "b": {"y": END}}, forfeit=-1), "forfeit, -1, beats"),
    ],
)
def test_broken_rules_name_the_state_and_action(broken, message):
    with pytest.raises(InputError, match=message):
        solve(broken)


def test_a_loop_that_loses_on_average_is_solved():
    loop = {"a": {"on": [(1, "b", 1)], "out": END}, "b": {"on": [(1, "a", -2)], "out": END}}
    assert solve(game(loop)).value == pytest.approx(1, abs=1e-10)


@pytest.mark.filterwarnings("ignore:infinite horizon")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi"])
def test_toy_text_games_are_solved_with_their_time_limit(name):
    env = gym.make(name)
    table, limit, v = env.unwrapped.P, env.spec.max_episode_steps, np.zeros(env.observation_space.n)
    for _ in range(limit):
        v = np.array(
            [
                max(
                    sum(p * (r + v[t] * (not done)) for p, t, r, done in each)
                    for each in table[s].values()
                )
                for s in range(len(v))
            ]
        )
    best = solve(env)
    assert best.value == pytest.approx(env.unwrapped.initial_state_distrib @ v, abs=1e-10)
    assert (
        best.horizon,
        "knows the step" in best.note,
        "knows the step" in repr(evaluate(env, best)),
    ) == (limit, True, True)
    assert evaluate(env, best).regret == pytest.approx(0, abs=1e-10)


def test_policies_that_never_finish_get_their_value():
    lake, cliff = gym.make("FrozenLake-v1").unwrapped, gym.make("CliffWalking-v1")
    assert [solve(lake).value, evaluate(lake, solve(lake)).value] == pytest.approx(
        [14 / 17] * 2, abs=1e-10
    )
    up = evaluate(lake, lambda o: np.full(len(o), 3))
    assert (up.value, up.episode_length) == (0, np.inf)
    assert up.regret_by_state.sum() == pytest.approx(14 / 17, abs=1e-10)
    lost = evaluate(cliff, lambda o: np.zeros(len(o), int))
    assert (lost.value, lost.optimal, lost.regret) == (-np.inf, -13, np.inf)
    assert lost.regret_by_state.sum() == np.inf and lost.mistakes()
    assert evaluate(cliff, lambda o: np.zeros(len(o), int), discount=0.9).value == pytest.approx(
        -10, abs=1e-9
    )


def test_every_layout_of_arrays_means_the_same():
    P, R, _ = random_mdp(5)
    by_state, full = R[:, 0], np.broadcast_to(R[:, :1], P.shape)
    forms = [
        (P, by_state),
        (P.tolist(), np.tile(R[:, :1], len(P))),
        ([sparse.csr_matrix(p) for p in P], full),
        (P, [sparse.coo_array(r) for r in full]),
    ]
    values = [solve(from_arrays(*form, 0.9, start=1)).value for form in forms]
    assert values == pytest.approx([solve(from_arrays(P, by_state, 0.9)).values[1]] * 4, abs=1e-12)


@pytest.mark.parametrize(
    "name",
    [
        "race",
        "race-coin",
        "race-second",
        "race-backwards",
        "relay",
        "pig",
        "duel",
        "trial-discrete",
    ],
)
def test_an_exported_game_has_the_same_optimum(name):
    env = case(name) if name != "race-coin" else make("DiceRace", target=9, turns="coin")
    arrays, best = exactgym.to_arrays(env), solve(env)
    again = solve(from_arrays(arrays.P, arrays.R, arrays.discount, arrays.start))
    assert again.value + arrays.start_reward == pytest.approx(best.value, abs=1e-10)
    assert again.values[:-1] == pytest.approx(best.values, abs=1e-10)

    class Foreign(gym.Env):
        P, initial_state_distrib = env.unwrapped.P, env.unwrapped.initial_state_distrib
        observation_space, action_space = gym.spaces.Discrete(len(P)), env.action_space

    assert solve(Foreign()).value == pytest.approx(best.value, abs=1e-10)


def test_environments_without_a_true_table_are_refused():
    with pytest.raises(InputError, match="no transition table"):
        solve(gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="fickle_passenger"):
        solve(gym.make("Taxi", fickle_passenger=True))
