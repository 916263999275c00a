"""Monte Carlo tree search on a short dice race, scored by `estimate`.

python examples/tree_search.py --simulations 200
"""

import argparse
import math
import random
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import gymnasium as gym

import exactgym


class TreeSearch:
    """UCT. It plans in a game of its own, and sees nothing there but sampled steps."""

    def __init__(self, game: Any, simulations: int) -> None:
        self.game, self.simulations = game, simulations
        self.actions = range(game.action_space.n)

    def __call__(self, observations: Any) -> list[int]:
        return [self.plan(self.game.state_of(each)) for each in observations]

    def plan(self, root: Hashable) -> int:
        self.counts: dict[Hashable, list[int]] = defaultdict(lambda: [0 for _ in self.actions])
        self.totals: dict[Hashable, list[float]] = defaultdict(lambda: [0.0 for _ in self.actions])
        for _ in range(self.simulations):
            self.game.set_state(root)
            self.descend()
        return max(self.actions, key=self.counts[root].__getitem__)

    def descend(self) -> float:
        """Play on from the game's state, and give the return. A new state is played at random."""
        state = self.game.get_state()
        counts, totals = self.counts[state], self.totals[state]

        def promise(a: int) -> float:
            return totals[a] / counts[a] + math.sqrt(math.log(sum(counts)) / counts[a])

        untried = [a for a in self.actions if not counts[a]]
        action = random.choice(untried) if untried else max(self.actions, key=promise)
        _, reward, terminated, _, _ = self.game.step(action)
        earned = reward + (0.0 if terminated else self.descend())
        counts[action] += 1
        totals[action] += earned
        return earned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200, help="for each decision")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--target", type=int, default=10, help="the score that wins the race")
    args = parser.parse_args()

    env, own = (gym.make("exactgym/DiceRace-v0", target=args.target) for _ in range(2))
    own.reset(seed=0)
    agent = TreeSearch(own.unwrapped, args.simulations)
    result = exactgym.estimate(env, agent, episodes=args.episodes, seed=0)
    print(*result.mistakes(3), sep="\n")
    print(f"random play {exactgym.evaluate(env, 'random').value:.4f}")
    print(f"value {result.value:.4f} ({result.low:.4f} to {result.high:.4f})")
    print(f"optimal {result.optimal:.4f}")


if __name__ == "__main__":
    main()
