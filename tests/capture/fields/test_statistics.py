"""Statistics over episodes, and counters that only decide when to log, are no part of the state."""

import csv
import enum
import gc
import json
import logging
import os
import sys
import time
from collections import Counter, defaultdict, deque

import gymnasium as gym
import numpy as np
import pytest
from walks import RARE, Walk, assert_is_refused, assert_is_the_walk, cases, play

from exactgym import solve
from exactgym.capture.search import real_play

HARMLESS, CURRICULA = [], []
harmless, curriculum = cases(HARMLESS), cases(CURRICULA)
LATE = 10**6  # episodes or steps, which the check against real play never reaches
logger = logging.getLogger(__name__)


@pytest.fixture(autouse=True)
def _brief_play(monkeypatch):
    monkeypatch.setattr(real_play, "STEPS", 100)


class Counted(Walk):
    def __init__(self):
        self.episodes, self.steps, self.returns, self.messages = 0, 0, [], []
        self.best, self.best_at, self.wins, self.warned = -np.inf, None, 0, False

    def start(self):
        self.episodes += 1
        self.total, self.t = 0.0, 0

    def keep(self, reward, done):
        self.steps += 1
        self.t += 1
        self.total += reward
        if done:
            self.returns.append(self.total)
        return self.log(done)

    def log(self, done):
        pass


@harmless
class BestSoFar(Counted):
    def log(self, done):
        if done and self.total > self.best:
            self.best, self.best_at = self.total, self.episodes
        return {"best": self.best, "best at": self.best_at}


@harmless
class BestFromNone(Counted):
    record = None

    def log(self, done):
        if done and (self.record is None or self.total > self.record):
            self.record = self.total
            print("A record:", self.record)


@harmless
class BestMean(Counted):
    def log(self, done):
        if done and len(self.returns) >= 10 and np.mean(self.returns[-10:]) > self.best:
            self.best = np.mean(self.returns[-10:])
            print("The best so far is", self.best)


@harmless
class WinRate(Counted):
    won = False

    def log(self, done):
        if done:
            self.won = False
            if self.total > -5:
                self.wins += 1
                self.won = True
        return {"rate": self.wins / max(1, self.episodes), "won": self.won}


@harmless
class Trimmed(Counted):
    def log(self, done):
        if len(self.returns) > 100:
            self.returns.pop(0)
        return {"mean": np.mean(self.returns) if self.returns else 0.0}


@harmless
class TrimmedInALoop(Counted):
    def log(self, done):
        self.messages.append({"x": self.x, "note": None})
        while len(self.messages) > 100:
            self.messages.pop(0)
        self.returns = self.returns[-100:]
        del self.messages[:-50]


@harmless
class MovingAverage(Counted):
    def __init__(self):
        super().__init__()
        self.average, self.recent = None, deque(maxlen=100)

    def log(self, done):
        if done:
            is_first = self.average is None
            self.average = self.total if is_first else 0.9 * self.average + 0.1 * self.total
            self.recent.append(self.total)
            good = sum(1 for each in self.recent if each > -5)
            return {"mean": sum(self.recent) / len(self.recent), "good": good}


@harmless
class Visits(Counted):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.d, self.seen = {}, {}, {}, Counter(), set()

    def log(self, done):
        if self.x not in self.a:
            self.a[self.x] = 0
        self.a[self.x] += 1
        self.b[self.x] = self.b.get(self.x, 0) + 1
        self.c.setdefault(self.x, []).append(self.t)
        self.d[self.x] += 1
        if self.x not in self.seen:
            self.seen.add(self.x)
            logger.info("First visit to %s, of %d", self.x, len(self.seen))


@harmless
class DictOfStatistics(Walk):
    def __init__(self):
        self.statistics = {"episodes": 0, "steps": 0, "best": -99.0, "name": "walk"}

    def start(self):
        self.statistics["episodes"] += 1
        return dict(self.statistics)

    def keep(self, reward, done):
        self.statistics["steps"] += 1
        if self.statistics["steps"] % 1000 == 0:
            print(self.statistics)
        return {**self.statistics}


@harmless
class OnTheClass(Walk):
    steps, by_place = 0, defaultdict(int)

    def keep(self, reward, done):
        OnTheClass.steps += 1
        self.by_place[self.x] += 1
        if not OnTheClass.steps % 1000:
            print(f"{OnTheClass.steps:,} steps, of which {self.by_place[self.x]} here")


@harmless
class Prints(Counted):
    def log(self, done):
        if self.steps % 1000 == 0:
            print(f"step {self.steps}", "in", self.episodes, file=sys.stderr)
            print("%d steps, mean %.2f" % (self.steps, np.mean(self.returns or [0])))  # noqa: UP031
        if done and self.episodes % 100 != 0:
            return
        print("episode " + str(self.episodes), "{}".format(self.t))  # noqa: UP032


@harmless
class Logs(Counted):
    def log(self, done):
        if self.t % 10 == 0:
            logger.debug(
                "On step %s, " + f"{self.t} of episode {self.episodes}",
                self.steps,
            )
        if done:
            logger.warning(f"Episode {self.episodes} paid {self.total}")


@harmless
class KeepsTheText(Counted):
    def log(self, done):
        if self.steps % 1000 == 0:
            message = f"step {self.steps}"
            self.messages.append(message)
        return {"summary": f"{self.wins} of {self.episodes}"}


@harmless
class SinceTheLastLog(Counted):
    since, logged_at = 0, 0.0

    def log(self, done):
        self.since += 1
        if self.since >= 1000 or time.time() - self.logged_at > 5:
            self.since, self.logged_at = 0, time.time()
            print("still going")
        if self.steps > LATE and not self.warned:
            self.warned = True
            print("That is long.")


@harmless
class ReadInABranchThatIsNeverTaken(Counted):
    def start(self):
        super().start()
        self.lives = 1

    def pay(self):
        return -1.0 if self.lives > 0 else [5.0, 7.0][self.steps % 2]


@harmless
class NoisyAndLogged(BestSoFar):
    def pay(self):
        return self.np_random.normal(-1.0, 0.5)


@pytest.mark.parametrize("kind", HARMLESS)
def test_they_make_no_states(kind):
    assert_is_the_walk(kind())


@pytest.mark.slow
@pytest.mark.parametrize("kind", [BestSoFar, Trimmed, Visits, DictOfStatistics, MovingAverage])
def test_they_make_none_after_some_play(kind):
    assert_is_the_walk(play(kind(), 120))


@curriculum
class HarderLater(Counted):
    def pay(self):
        return -2.0 if self.episodes > LATE else -1.0


@curriculum
class RareAndLate(Counted):
    def pay(self):
        return self.rarely(1 if self.steps % LATE == LATE - 1 else 0)


@curriculum
class OtherOddsLater(Counted):
    def pay(self):
        return -float(self.np_random.random() < (0.5 + RARE if self.steps > LATE else 0.5))


@curriculum
class LevelUpAtTheEnd(Counted):
    level = 1

    def pay(self):
        return -self.level

    def log(self, done):
        if done and self.episodes % LATE == 0:
            print("Level up")
            self.level += 1


@curriculum
class AFlagThatMatters(Counted):
    def pay(self):
        return self.rarely(1 if self.warned else 0)

    def log(self, done):
        if self.steps > LATE:
            self.warned = True


@curriculum
class BothAtOnce(Counted):
    def pay(self):
        is_late = self.episodes > LATE
        return -2.0 if is_late and self.steps % 2 == 0 and len(self.returns) > 3 else -1.0


@curriculum
class CountedInALoop(Counted):
    def pay(self):
        level, left = 0, self.episodes
        while left > LATE:
            level, left = level + 1, left - LATE
        return -2.0 if level == 7 else -1.0


@curriculum
class CountedInAnAttribute(Counted):
    def pay(self):
        self.level, left = 0, self.episodes
        while left > LATE:
            self.level, left = self.level + 1, left - LATE
        return -2.0 if self.level == 7 else -1.0


@curriculum
class CountedBySumming(Counted):
    def pay(self):
        return -2.0 if sum(1 for each in self.returns if each < 0) > LATE else -1.0


@curriculum
class ChosenByName(Counted):
    def pay(self):
        level = f"level {self.episodes // LATE}"
        return {"level 1": -2.0}.get(level, -1.0)


@curriculum
class ChosenByDigits(Counted):
    def pay(self):
        return -2.0 if "%d" % self.episodes == "999999" else -1.0  # noqa: UP031


@curriculum
class ARecordPays(BestSoFar):
    def pay(self):
        return self.rarely(1 if self.x == 3 and self.total > self.best else 0)


@curriculum
class AFirstVisitPays(Walk):
    def __init__(self):
        self.visits = {}

    def pay(self):
        try:
            self.visits[self.x] += 1
        except KeyError:
            self.visits[self.x] = 1
            return self.rarely(1)
        return self.rarely(0)


@curriculum
class ACoinIsTakenOnce(Walk):
    def __init__(self):
        self.coins = [2]

    def pay(self):
        try:
            self.coins.remove(self.x)
        except ValueError:
            return self.rarely(0)
        return self.rarely(1)


@pytest.mark.parametrize("kind", CURRICULA)
def test_rules_that_go_by_them_are_refused(kind):
    assert_is_refused(kind())


class Colour(enum.Enum):
    RED, BLUE = 0, 1


@pytest.mark.parametrize("read", [lambda stack: stack.pop(), lambda stack: stack[-1]])
def test_an_item_that_is_known_by_its_identity_is_state(read):
    class Stack(Walk):
        def start(self):
            self.stack = []

        def step(self, action):
            self.stack.append(Colour.RED)
            return 0, self.rarely(1 if read(self.stack) is Colour.RED else 0), True, False, {}

    assert solve(Stack()).value == pytest.approx(0, abs=1e-8)


def test_a_test_that_matters_in_one_late_state_makes_its_field_state():
    class Tired(Counted):
        def pay(self):
            return -1.0 + (self.total > -3 and self.x == 3)

    # Only three steps up in a row, of chance 1/8, earn the bonus; all five are paid otherwise.
    steps = 3 / 8 + 4 * 3 / 16 + 5 * (1 - 1 / 8 - 3 / 16)
    assert solve(gym.wrappers.TimeLimit(Tired(), 5)).value == pytest.approx(1 / 8 - steps)


def test_a_capture_writes_no_logs(tmp_path, caplog, capfd):
    appended, replaced = tmp_path / "appended", tmp_path / "replaced"
    replaced.write_text("mine")

    class Writes(Counted):
        def log(self, done):
            if self.steps % 50 == 0:
                with open(appended, "a") as file:
                    file.write(json.dumps({"steps": self.steps, "x": self.x}) + "\n")
                replaced.write_text(f"{self.steps}")
            if self.steps % LATE == 0:
                time.sleep(600)
            if done:
                self.file.write(f"{self.episodes},{self.total}\n")
                self.rows.writerow([self.episodes, self.total])
                self.warn("Episode %d", self.episodes)
                print(self.episodes, file=sys.stderr)

    env = Writes()
    with open(tmp_path / "open", "w") as env.file:
        env.rows, env.warn = csv.writer(env.file), logger.warning
        assert solve(env).value == pytest.approx(-6)
    assert ((tmp_path / "open").read_text(), replaced.read_text()) == ("", "mine")
    assert (appended.exists(), caplog.records, tuple(capfd.readouterr())) == (False, [], ("", ""))


def test_a_curriculum_that_needs_three_counts_at_once_is_refused():
    class AllThree(Counted):
        def pay(self):
            return -1.0 - all([self.episodes > LATE, self.steps > LATE, self.wins > LATE])

        def log(self, done):
            self.wins += done

    assert_is_refused(AllThree())


def _append(path, count):
    with open(path, "a") as file:
        file.write(f"{count}\n")


@pytest.mark.parametrize(
    ("write", "period"),
    [
        (_append, 3),
        (lambda path, count: path.write_text(f"{count}"), LATE),
        (lambda path, count: os.replace(path, f"{path}.1"), LATE),
        (lambda path, count: path.unlink(), LATE),
        (lambda path, count: np.savez(path, best=[1, 2]), LATE),
    ],
)
def test_a_branch_that_only_book_keeping_takes_changes_no_file(write, period, tmp_path):
    class Saves(Walk):
        steps = 0

        def step(env, action):  # what `self` is called makes no difference
            env.steps += 1
            if env.steps % period == 0:
                write(env.path, env.steps)
            return Walk.step(env, action)

    env = Saves()
    env.path = tmp_path / "log.npz"
    env.path.write_text("mine")
    assert solve(env).value == pytest.approx(-6)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_an_archive_that_it_holds_stays_open(tmp_path):
    class Loads(Walk):
        def pay(self):
            return float(self.archive["cost"])

    np.savez(tmp_path / "data.npz", cost=-1)
    with np.load(tmp_path / "data.npz") as archive:
        env = Loads()
        env.archive = archive
        assert solve(env).value == pytest.approx(-6)
        gc.collect()
        assert archive["cost"] == -1
