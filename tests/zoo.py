"""PettingZoo games as strangers write them, and their values by walking every history."""

import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import AgentSelector

END = -1


class Turns(AECEnv):
    """The book-keeping of an AEC environment. A subclass deals, and plays one move."""

    metadata = {"name": "turns", "render_modes": []}  # noqa: RUF012
    render_mode = None

    def __init__(self, seats, observations, actions):
        self.possible_agents = [f"p{i}" for i in range(seats)]
        self.observation_spaces = dict.fromkeys(self.possible_agents, observations)
        self.action_spaces = dict.fromkeys(self.possible_agents, actions)

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        if seed is not None:
            random.seed(seed)
        self.agents = self.possible_agents[:]
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.hand_over(*self.deal())

    def hand_over(self, seat, rewards):
        self.rewards = dict(zip(self.agents, rewards, strict=True))
        self.terminations = dict.fromkeys(self.agents, seat == END)
        self.agent_selection = self.agents[seat]
        self._accumulate_rewards()

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[self.agent_selection] = 0
        self.hand_over(*self.move(int(action)))


class Kuhn(Turns):
    """Kuhn poker. A player observes its card and the bets so far."""

    HISTORIES = ("", "p", "b", "pb", "pp", "bp", "bb", "pbp", "pbb")

    def __init__(self):
        super().__init__(2, spaces.MultiDiscrete([3, 9]), spaces.Discrete(2))

    def deal(self):
        self.cards, self.history = [0, 1, 2], ""
        random.shuffle(self.cards)
        return 0, (0, 0)

    def observe(self, agent):
        return np.array([self.cards[int(agent[1])], self.HISTORIES.index(self.history)])

    def move(self, action):
        self.history += "pb"[action]
        if self.history in ("p", "b", "pb"):
            return len(self.history) % 2, (0, 0)
        showdown = (1 if self.cards[0] > self.cards[1] else -1) * (1 + ("b" in self.history))
        won = {"bp": 1, "pbp": -1}.get(self.history, showdown)
        return END, (won, -won)


@dataclass
class Rules:
    """A game as plain lists. An outcome is a probability, the next state, and rewards by seat."""

    seats: int
    start: list
    mover: list
    shown: list
    legal: list
    outcomes: list


def random_rules(seed, seats=2, constant_sum=True, observations=2):
    """Layers of states that paths meet in, with hidden moves, masks and rewards on the way."""
    rng, layers, width = random.Random(seed), 4, 3

    def outcomes(layer):
        later = range(width * (layer + 1), width * min(layer + 3, layers))
        found = []
        for prob in rng.choice([(1.0,), (1.0,), (0.25, 0.75)]):
            paid = [rng.choice([0, 0, 0, 1, -2]) for _ in range(seats)]
            paid[0] = -sum(paid[1:]) if constant_sum else paid[0]
            ends = not later or (layer >= 0 and rng.random() < 0.15)
            found.append((prob, END if ends else rng.choice(later), tuple(paid)))
        return found

    states = range(layers * width)
    movers = [(s // width + (rng.random() < 0.2)) % seats for s in states]
    masks = [rng.choice([(1, 1, 1), (1, 1, 1), (1, 0, 1)]) for _ in states]
    shown = [rng.randrange(observations) for _ in states]
    listed = [[outcomes(s // width) for _ in range(3)] for s in states]
    return Rules(seats, outcomes(-1), movers, shown, masks, listed)


class FromRules(Turns):
    """Those rules as an environment, with masks in `info`."""

    def __init__(self, rules):
        super().__init__(rules.seats, spaces.Discrete(max(rules.shown) + 2), spaces.Discrete(3))
        self.rules = rules

    def arrive(self, outcomes):
        _, self.at, paid = random.choices(outcomes, [each[0] for each in outcomes])[0]
        mask = np.array(self.rules.legal[self.at], np.int8)
        self.infos = {agent: {"action_mask": mask} for agent in self.agents}
        return END if self.at == END else self.rules.mover[self.at], paid

    def deal(self):
        return self.arrive(self.rules.start)

    def move(self, action):
        return self.arrive(self.rules.outcomes[self.at][action])

    def observe(self, agent):
        return 0 if self.at == END else 1 + self.rules.shown[self.at]


def expected(rules, act, seat, responds=False):
    """What a seat expects if all play `act(seat, observations so far, mask)`, or if it responds.

    A best response decides once for all the histories that have shown and paid it the same.
    """

    def until_its_turn(outcomes, weight, seen, unpaid, groups):
        total = 0.0
        for prob, state, paid in outcomes:
            reach, owed = weight * prob, unpaid + paid[seat]
            total += reach * paid[seat]
            if state == END:
                continue
            mover, mask = rules.mover[state], rules.legal[state]
            then = tuple(
                (*own, 1 + rules.shown[state]) if s == mover else own for s, own in enumerate(seen)
            )
            if mover == seat:
                groups[then[seat], mask, owed].append((state, reach, then))
                continue
            for action, p in enumerate(act(mover, then[mover], np.array(mask))):
                if p:
                    total += until_its_turn(
                        rules.outcomes[state][action], reach * p, then, owed, groups
                    )
        return total

    def value(branches):
        groups = defaultdict(list)
        total = sum(until_its_turn(*branch, 0, groups) for branch in branches)
        for (own, mask, _), members in groups.items():
            q = [
                value([(rules.outcomes[s][a], w, seen) for s, w, seen in members]) for a in range(3)
            ]
            total += max(np.compress(mask, q)) if responds else act(seat, own, np.array(mask)) @ q
        return total

    return value([(rules.start, 1.0, ((),) * rules.seats)])


class Repeated(ParallelEnv):
    """A matrix game, again and again. Each observes the other's last action, unless `blind`."""

    metadata = {"name": "repeated", "render_modes": []}  # noqa: RUF012
    render_mode = None

    def __init__(self, first, second=None, rounds=1, blind=False):
        first = np.array(first, float)
        self.payoffs = first, -first if second is None else np.array(second, float)
        self.possible_agents, self.rounds, self.blind = ["row", "column"], rounds, blind

    def observation_space(self, agent):
        return spaces.Discrete(max(self.payoffs[0].shape) + 1)

    def action_space(self, agent):
        return spaces.Discrete(self.payoffs[0].shape[agent == "column"])

    def reset(self, seed=None, options=None):
        self.agents, self.played = self.possible_agents[:], 0
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        row, column, self.played = actions["row"], actions["column"], self.played + 1
        seen = {"row": 0, "column": 0} if self.blind else {"row": column + 1, "column": row + 1}
        paid = {"row": self.payoffs[0][row, column], "column": self.payoffs[1][row, column]}
        cut = dict.fromkeys(self.agents, self.played == self.rounds)
        self.agents = [] if self.played == self.rounds else self.agents
        return seen, paid, dict.fromkeys(cut, False), cut, {agent: {} for agent in cut}


class Pennies(Turns):
    """Matching pennies until the second has been matched, as a tutorial writes moves at once.

    It keeps the last round's picks, which nobody is shown. Each miss pays the second seat 1, and a
    fifth of them end play too.
    """

    def __init__(self):
        super().__init__(2, spaces.Discrete(1), spaces.Discrete(2))

    def deal(self):
        self.picks, self.selector = {"p0": 0, "p1": 0}, AgentSelector(self.agents)
        self.selector.reset()
        return 0, (0, 0)

    def observe(self, agent):
        return 0

    def move(self, action):
        self.picks[self.agent_selection] = action
        if self.selector.next() == "p1":
            return 1, (0, 0)
        if self.picks["p0"] == self.picks["p1"]:
            return END, (1 + action, -1 - action)
        return END if random.random() < 0.2 else 0, (-1, 1)


def play(env, policies, episodes):
    """The returns by episode and seat of PettingZoo's own loop, with `predict` or probabilities."""
    returns, rng = np.zeros((episodes, len(policies))), np.random.default_rng(0)
    np.random.seed(0)  # noqa: NPY002
    env.reset(seed=0)
    for earned in returns:
        env.reset()
        states = [None] * len(policies)
        for agent in env.agent_iter():
            seat = env.possible_agents.index(agent)
            observation, reward, terminated, truncated, info = env.last()
            earned[seat] += reward
            policy, masks = policies[seat], info.get("action_mask")
            if terminated or truncated:
                action = None
            elif hasattr(policy, "predict"):
                action, states[seat] = policy.predict(
                    observation, states[seat], action_masks=masks, reward=reward
                )
            else:
                probs = policy(observation, masks)
                action = rng.choice(len(probs), p=probs)
            env.step(action)
    return returns
