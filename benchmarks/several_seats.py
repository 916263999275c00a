"""Exploitability and equilibria of OpenSpiel's games, beside OpenSpiel's own C++."""

import copy
from functools import partial
from itertools import count, cycle
from typing import Any

import numpy as np

import exactgym
from measure import Work, versus

GAMES = {"Leduc poker": "leduc_poker", "Liar's Dice": "liars_dice"}
TINY, TOLERANCE = "kuhn_poker", 0.001


def _load(name: str) -> Any:
    import pyspiel

    return pyspiel.load_game(name)


def _random_tables(game: Any, native: bool) -> list[Any]:
    """Eight tabular policies, the same on both sides: OpenSpiel's C++ ones, or its Python ones."""
    from open_spiel.python import policy

    uniform, rng, tables = policy.TabularPolicy(game), np.random.default_rng(0), []
    for _ in range(8):
        table, shares = copy.copy(uniform), rng.random(uniform.legal_actions_mask.shape)
        shares *= uniform.legal_actions_mask
        table.action_probability_array = shares / shares.sum(axis=1, keepdims=True)
        tables.append(policy.python_policy_to_pyspiel_policy(table) if native else table)
    return tables


def _theirs(name: str) -> Work:
    import pyspiel

    tables = cycle(_random_tables(game := _load(name), native=True))
    return lambda: pyspiel.exploitability(game, next(tables))


def _ours_again(native: bool, name: str) -> Work:
    tables = cycle(_random_tables(game := _load(name), native))
    exactgym.exploitability(game, "random")
    exactgym.as_player(game, 0), exactgym.as_player(game, 1)
    return lambda: exactgym.exploitability(game, next(tables))


def _ours_first(name: str) -> Work:
    tables = cycle(_random_tables(_load(name), native=True))
    return lambda: exactgym.exploitability(_load(name), next(tables))  # a new game is read anew


def _network(game: Any) -> Any:
    import torch
    from torch import nn

    torch.manual_seed(0)
    sizes = game.information_state_tensor_size(), game.num_distinct_actions()
    return nn.Sequential(nn.Linear(sizes[0], 128), nn.ReLU(), nn.Linear(128, sizes[1]))


def _ours_of_a_network(name: str) -> Work:
    network = _network(game := _load(name))
    work = partial(exactgym.exploitability, game, network, False, output="logits")
    work()
    return work


def _a_pass_and_a_table(name: str) -> Work:
    """What a network should cost: one pass over all the observations, and then a table."""
    import torch
    from open_spiel.python import policy

    network, table = _network(game := _load(name)), policy.TabularPolicy(game)
    seen, legal = torch.tensor(table.state_in).float(), torch.tensor(table.legal_actions_mask) > 0

    def work() -> float:
        with torch.no_grad():
            logits = network(seen).double().masked_fill(~legal, -torch.inf)
        table.action_probability_array = logits.softmax(dim=1).numpy()
        return exactgym.exploitability(game, table)

    work()
    return work


def _their_cfr_plus(name: str) -> Work:
    """Only the rounds are timed. How many it takes, to within ten, is found beforehand."""
    import pyspiel

    solver = pyspiel.CFRPlusSolver(game := _load(name))
    for rounds in count(1):
        solver.evaluate_and_update_policy()
        if rounds % 10 == 0 and pyspiel.exploitability(game, solver.average_policy()) <= TOLERANCE:
            break

    def work() -> None:
        solver = pyspiel.CFRPlusSolver(game)
        for _ in range(rounds):
            solver.evaluate_and_update_policy()

    return work


def _our_equilibrium(tolerance: float | None, name: str) -> Work:
    def work() -> None:
        assert exactgym.equilibrium(_load(name), tolerance=tolerance).error <= TOLERANCE

    return work


def seats() -> None:
    theirs, passing = {"OpenSpiel": _theirs}, {"A pass and a table": _a_pass_and_a_table}
    for title, name in GAMES.items():
        rows = {
            "a new `policy.TabularPolicy`": (partial(_ours_again, False), theirs),
            "a new `pyspiel.TabularPolicy`": (partial(_ours_again, True), theirs),
            "the first call": (_ours_first, theirs),
            "a network": (_ours_of_a_network, passing),
        }
        for words, (ours, peer) in rows.items():
            versus(
                f"{title}: {words}", ours, [peer], [TINY, name], 1e-6 if peer is passing else 1e-9
            )
    for words, tolerance in (("exactly", None), (f"to {TOLERANCE}", TOLERANCE)):
        ours, peer = partial(_our_equilibrium, tolerance), {"Its CFR+": _their_cfr_plus}
        versus(f"Leduc poker: `equilibrium`, {words}", ours, [peer], [TINY, "leduc_poker"])
