"""A later process has a capture from the disk, unless anything about it has changed."""

import dataclasses
import datetime
import functools
import importlib.resources
import os
import shutil
import stat
import sys
import time
import types
from pathlib import Path

import changing
import gymnasium as gym
import numpy as np
import pytest
from changing import STALE, changes, rarely

from exactgym import InputError, from_env, solve
from exactgym.capture.cache import memo, versions
from exactgym.capture.calls.reset_options import resetting_with
from exactgym.capture.door import view_of
from exactgym.capture.search import api, forks, real_play
from exactgym.core import capture_cache
from exactgym.core.capture_cache import CaptureFolder
from exactgym.core.plain_records import from_bytes, to_bytes
from strangers import GridWorld, Inventory, Scripted, Tiger, begin, one_shot


@pytest.fixture
def later(capture_folder, monkeypatch):
    """Call a function with nothing in memory, as a later process does; also say if it searched."""
    monkeypatch.setattr(real_play, "STEPS", 50)
    monkeypatch.setattr(api, "WORTH_STORING", 0)
    monkeypatch.setattr(versions, "_start_of_process", lambda: float("inf"))
    searches, find_table = [], api.find_table
    monkeypatch.setattr(api, "find_table", lambda *a: searches.append(1) or find_table(*a))

    def call(function, *args, **options):
        memo._entries.clear()
        searches.clear()
        return function(*args, **options), bool(searches)

    return call


def value(env, **options):
    return round(solve(from_env(env, **options) if options else env).value, 6)


def bits(thing):
    if isinstance(thing, np.ndarray):
        return thing.dtype, thing.shape, thing.tobytes()
    if dataclasses.is_dataclass(thing):
        return [bits(getattr(thing, f.name)) for f in dataclasses.fields(thing) if f.name != "note"]
    if isinstance(thing, dict):
        return bits(list(thing.items()))
    if isinstance(thing, tuple | list):
        return type(thing), list(map(bits, thing))
    if type(thing).__name__ == "NoisyReward":
        return bits((float(thing), thing.terms))
    if type(thing).__name__ == "Numbering":
        return bits(thing.observations)
    return type(thing), "nan" if thing != thing else thing


class Masked(Scripted):
    def __init__(self):
        super().__init__(lambda e, a: (a, 1 / (1 - a), True), actions=2)

    def action_masks(self):
        return np.array([True, False])


def hurried():
    def step(env, action):
        env.t += 1
        is_done = env.np_random.random() < 0.3 or env.t >= 20
        return 0, is_done and 1 - 0.9 * env.t / 20, is_done

    return Scripted(step, begin(t=0))


class Tabled(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    def __init__(self):
        self.P = {s: {0: [(0.5, 0, 1.0, False), (0.5, 1, 0.0, True)]} for s in range(2)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return 0, {}

    def step(self, action):
        _, self.s, reward, done = self.P[self.s][action][self.np_random.integers(2)]
        return self.s, reward, done, False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.wrappers.RecordEpisodeStatistics(GridWorld(3, max_steps=5)),
        lambda: gym.wrappers.TimeLimit(Tiger(), 4),
        lambda: Inventory(2, 0.5, 2),
        Masked,
        hurried,
        Tabled,
        pytest.param(
            lambda: one_shot(lambda e: max(e.np_random.normal(), 0)), marks=pytest.mark.slow
        ),
    ],
)
def test_a_hit_has_the_bits_of_a_fresh_capture_though_the_environment_was_played(make, later):
    fresh, searched = later(view_of, make())
    env = make()
    env.reset(seed=1), env.step(0)
    hit, searched_again = later(view_of, env)
    assert (searched, searched_again) == (True, False)
    assert bits(hit.problem.game) == bits(fresh.problem.game)
    assert view_of(env).problem.game is hit.problem.game and "real play" in hit.problem.game.note


@pytest.mark.slow
@pytest.mark.parametrize("name", STALE)
def test_no_change_that_memory_notices_is_answered_from_the_disk(
    name, monkeypatch, tmp_path, later
):
    (folder := tmp_path / "work").mkdir()
    prize, change = STALE[name](monkeypatch, folder)
    env = one_shot(rarely(prize))
    assert later(value, env) == (1, True)
    is_unseen = name in ("a_database", "an_event", "a_mock", "a_module_imported_by_text")
    assert later(value, env) == (1, is_unseen)
    change()
    assert later(value, env) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("pay", "change"), list(changes())[:-1])
def test_no_changed_setting_or_code_is_answered_from_the_disk(pay, change, monkeypatch, later):
    config = changing.config
    env, config.prize, config.late = one_shot(rarely(pay), prize=1, settings=config), 1, 1
    assert later(value, env) == (1, True)
    change(env, monkeypatch)
    assert later(value, env) == (2, True)


def cell(source, name="notebook"):
    """Run code that has no file, and return its `pay`."""
    module = types.ModuleType(name)
    exec(source, vars(module))
    return module.pay


LISTS = "from os import listdir\ndef pay(env): return 0 * len(listdir())"
CELLS = [
    "def pay(env): return {}",
    "def pay(env): return [x * {} for x in (1,)][0]",
    "def pay(env): return 1 + (2 in {{0, {}}})",
    "def pay(env, *, prize={}): return prize",
    "class A:\n def __new__(cls): return {}\ndef pay(env): return A()",
    "class M(type):\n def __len__(c): return {}\nA = M('A', (), {{}})\npay = lambda _: len(A)",
    "import dataclasses as d\nA = d.make_dataclass('A', [('x', int, {})])\npay = lambda e: A().x",
    "import numpy as np\nf = np.frompyfunc(lambda x: {}, 1, 1)\ndef pay(env): return f(0)",
    "import numpy as np\nf = np.vectorize(lambda x: {})\ndef pay(env): return float(f(0))",
    "import types\nm = types.ModuleType('m')\nm.__getattr__ = {{'x': {}}}.get\npay = lambda e: m.x",
    "import scipy.stats\nD = scipy.stats.poisson({})\ndef pay(env): return D.mean()",
    "import enum\nclass T(enum.IntEnum): A = {}\ndef pay(env): return int(T.A)",
    "import fractions\nF = fractions.Fraction({})\ndef pay(env): return float(F)",
    "import re\nR = re.compile('a{{{}}}')\ndef pay(env): return R.match('aaa').end()",
    "import math\nf = [0, math.floor, math.ceil][{}]\ndef pay(env): return f(1.5)",
    "import pandas as pd\nS = pd.Series([lambda: {}])\ndef pay(env): return S[0]()",
    "import types\na, b = (types.SimpleNamespace() for _ in 'ab')\n[0, a, b][{}].x = 0\n"
    "def pay(env): return 1 + hasattr(b, 'x') + 0 * len(vars(a))",
]


@pytest.mark.slow
@pytest.mark.parametrize("source", CELLS)
def test_code_with_no_file_is_known_by_its_content(source, later):
    assert later(value, one_shot(rarely(cell(source.format(1))))) == (1, True)
    assert later(value, one_shot(rarely(cell(source.format(2))))) == (2, True)


def test_a_cell_that_is_run_again_further_down_is_a_hit(later):
    later(value, one_shot(cell(CELLS[1].format(1))))
    assert later(value, one_shot(cell("\n\n" + CELLS[1].format(1)))) == (1, False)


@pytest.mark.slow
def test_a_key_seeds_and_options_of_reset_make_other_captures(later):
    class Chosen(Scripted):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.prize = int(self.np_random.integers(1000)) if seed in (0, 1) else 0
            self.bonus = (options or {}).get("bonus", 0)
            return 0, {}

    env = Chosen(lambda e, a: (0, e.prize + rarely(lambda e: e.bonus)(e), True))
    asked = [{"seeds": [0]}, {"seeds": [1]}, {"key": lambda e: e.prize}, {"key": lambda e: 0}]
    values = [850, 473, 0, 0]
    for has_searched in (True, False):
        assert [later(value, env, **each) for each in asked] == [(v, has_searched) for v in values]
        for bonus in (1, 2):
            with resetting_with({"bonus": bonus}):
                assert later(value, env) == (bonus, has_searched)


def test_a_file_is_looked_for_where_the_process_works(later, tmp_path, monkeypatch):
    env = one_shot(rarely(lambda e: int((Path.cwd() / "prize").read_text())))
    for prize in (1, 2):
        (folder := tmp_path / str(prize)).mkdir()
        (folder / "prize").write_text(str(prize))
        monkeypatch.chdir(folder)
        assert later(value, env) == (prize, True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_package_s_data_and_a_module_that_appears_are_noticed(later, tmp_path, monkeypatch):
    def pay(env):
        try:
            import exactgym_test_bonus  # noqa: F401
        except ImportError:
            with importlib.resources.open_text("exactgym_test_maps", "prize") as file:
                return int(file.read())
        return 3

    (package := tmp_path / "code" / "exactgym_test_maps").mkdir(parents=True)
    (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setitem(sys.modules, package.name, importlib.import_module(package.name))
    env = one_shot(rarely(pay))
    for prize in (1, 2):
        (package / "prize").write_text(str(prize))
        assert later(value, env) == (prize, True)
    (package.parent / "exactgym_test_bonus.py").touch()
    importlib.invalidate_caches()
    assert later(value, env) == (3, True)
    del sys.modules["exactgym_test_bonus"]


def test_a_library_that_is_patched_or_has_another_version_is_no_hit(later, monkeypatch):
    env = one_shot(rarely(lambda e: 1 + (0 not in e.action_space)))
    assert [later(value, env) for _ in range(2)] == [(1, True), (1, False)]
    with monkeypatch.context() as patch:
        patch.setattr(gym.spaces.Discrete, "contains", lambda *_: False)
        assert later(value, env) == (2, True)
    assert later(value, env) == (1, False)
    monkeypatch.setattr(np, "__version__", "9")
    assert later(value, env) == (1, True)


def test_results_that_were_cached_beforehand_must_be_the_same(later, monkeypatch):
    prize = functools.cache(lambda: int(os.environ["EXACTGYM_PRIZE"]))
    env = one_shot(rarely(lambda e: prize()))
    for was, now, expected in ("121", "122", "221", "111"):
        prize.cache_clear()
        monkeypatch.setenv("EXACTGYM_PRIZE", was)
        is_warm = was == expected and prize()
        monkeypatch.setenv("EXACTGYM_PRIZE", now)
        assert later(value, env)[0] == int(was if is_warm else now)


def test_a_table_named_p_depends_on_what_its_steps_read_and_not_on_the_cache(
    later, capture_folder, monkeypatch
):
    class Tipped(Tabled):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, reward + rarely(lambda _: int(os.environ["EXACTGYM_TIP"]))(self), *rest

    monkeypatch.setenv("EXACTGYM_TIP", "0")
    later(view_of, env := Tipped())
    hit, searched = later(view_of, env)
    shutil.rmtree(capture_folder)
    assert not searched and view_of(env).problem.game is hit.problem.game
    monkeypatch.setenv("EXACTGYM_TIP", "1")
    assert value(env) == 3


@pytest.mark.slow
def test_what_only_a_worker_has_read_is_not_forgotten(later, monkeypatch):
    def step(env, action):
        time.sleep(0.002 * (type(env.np_random) is not np.random.Generator))
        pay = rarely(lambda _: int(os.environ.get(f"EXACTGYM_PRIZE_{env.room}", "0")))
        return 0, 8 * pay(env), True

    def start(env):
        env.room = int(env.np_random.integers(8))
        return env.room

    monkeypatch.setattr(forks, "WORTH_A_FORK", 0)
    env = Scripted(step, start, actions=4)
    assert [later(value, env, workers=2) for _ in range(2)] == [(0, True), (0, False)]
    for count, room in enumerate((7, 6), 1):
        monkeypatch.setenv(f"EXACTGYM_PRIZE_{room}", "1")
        assert value(env, workers=2) == count


def test_what_belongs_to_one_process_is_not_stored(later, capture_folder):
    for pay in (lambda e: os.getpid() * 0, lambda e: datetime.date.today().year * 0, cell(LISTS)):
        later(value, one_shot(pay))
    assert not any(capture_folder.glob("*.capture"))


@pytest.mark.slow
def test_a_layout_that_a_step_draws_from_the_constructor_s_seed_counts(later):
    def make(seed):
        def pay(env):
            if env.prize is None:
                env.prize = int(env.layouts.integers(1000))
            return rarely(lambda e: e.prize)(env)

        return one_shot(pay, prize=None, layouts=np.random.default_rng(seed))

    assert [later(value, make(seed)) for seed in (0, 1, 0)] == [
        (850, True),
        (473, True),
        (850, False),
    ]
    assert value(make(1)) == 473


def test_an_open_log_and_a_dict_that_play_fills_are_no_hindrance(later, tmp_path):
    def pay(env):
        print("step", file=env.log)
        return rarely(lambda e: e.known.setdefault(0, 1))(env)

    with open(tmp_path / "log.txt", "w") as log:
        env = one_shot(pay, known={}, log=log)
        assert [later(value, env) for _ in range(2)] == [(1, True), (1, False)]
        env.known[0] = 2
        assert later(value, env) == (2, True)


def damages():
    yield lambda data: data[: len(data) // 2]
    yield lambda data: data[:-200] + bytes([data[-200] ^ 1]) + data[-199:]
    yield lambda data: b""


@pytest.mark.parametrize("suffix", [".capture", ".fields"])
@pytest.mark.parametrize("damage", list(damages()))
def test_a_damaged_file_is_replaced(damage, suffix, later, capture_folder):
    env = one_shot(lambda e: 1)
    later(value, env)
    (path,) = capture_folder.glob(f"*{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [later(value, env) for _ in range(2)] == [(1, True), (1, False)]


def test_a_sound_file_that_real_play_belies_is_dropped(later, capture_folder, monkeypatch):
    env, folder = one_shot(lambda e: 1), CaptureFolder.opened()
    later(value, env)
    (name,) = folder.names("", ".capture")
    outside, packed = from_bytes(folder.read(name))
    record = from_bytes(packed.tobytes(), [Scripted])
    record.found.listing.outcomes.reward[0] = 5
    folder.write({name: to_bytes((outside, np.frombuffer(to_bytes(record, [Scripted]), "u1")))})
    monkeypatch.setattr(api, "WORTH_STORING", 100)
    assert later(value, env) == (1, True)
    assert not folder.names("", ".capture")


def test_files_are_private_and_hold_no_pickle_and_no_secret(later, capture_folder, monkeypatch):
    monkeypatch.setenv("EXACTGYM_TOKEN", "hunter2")
    before = os.umask(0)
    try:
        later(value, one_shot(lambda e: len(os.environ["EXACTGYM_TOKEN"]), password="hunter2"))
    finally:
        os.umask(before)
    assert stat.S_IMODE(capture_folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in capture_folder.iterdir()} == {0o600}
    (path,) = capture_folder.glob("*.capture")
    assert b"EXACTGYM_TOKEN" in path.read_bytes() and b"hunter2" not in path.read_bytes()
    assert b"'|O'" not in path.read_bytes()


def test_what_others_can_write_is_neither_read_nor_written(later, capture_folder):
    env = one_shot(lambda e: 1)
    later(value, env)
    next(capture_folder.glob("*.capture")).chmod(0o660)
    assert [later(value, env) for _ in range(2)] == [(1, True), (1, False)]
    capture_folder.chmod(0o770)
    assert CaptureFolder.opened() is None and later(value, env) == (1, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_nothing_is_made_in_another_user_s_home(capture_folder, tmp_path, monkeypatch):
    monkeypatch.delenv(capture_cache.PLACE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home" / ".cache"))
    (tmp_path / "home").mkdir()
    os.chown(tmp_path / "home", 65534, -1)
    assert CaptureFolder.opened() is None and not any((tmp_path / "home").iterdir())
    os.chown(tmp_path / "home", 0, -1)
    assert CaptureFolder.opened().path == tmp_path / "home" / ".cache" / "exactgym" / "captures"


def test_the_limit_drops_what_was_used_longest_ago_and_nothing_of_the_user_s(
    capture_folder, monkeypatch
):
    monkeypatch.setenv("EXACTGYM_CAPTURE_CACHE_GB", "2.5e-6")
    folder, (a, b, c, d) = CaptureFolder.opened(), (f"{x * 20}.capture" for x in "abcd")
    kept = {"notes.capture": 0, f"{'e' * 20}.tmp": None}
    for name, used in {**kept, f"{'f' * 20}.tmp": 0, a: 1, b: 2}.items():
        (capture_folder / name).write_bytes(bytes(1000))
        os.utime(capture_folder / name, None if used is None else (used, used))
    folder.touch(a)
    folder.write({c: bytes(1000)})
    folder.write({d: bytes(3000)})
    assert {path.name for path in capture_folder.iterdir()} == {*kept, a, c}


def test_the_switch_and_quick_captures_and_a_folder_that_goes(later, capture_folder, monkeypatch):
    env = one_shot(lambda e: 1)
    with monkeypatch.context() as patch:
        patch.setenv(capture_cache.SWITCH, "off")
        assert later(value, env) == (1, True) and not capture_folder.exists()
        patch.setenv(capture_cache.SWITCH, "maybe")
        with pytest.raises(InputError, match="on or off"):
            later(value, env)
        patch.setenv(capture_cache.SWITCH, "on")
        patch.setattr(api, "WORTH_STORING", 100)
        assert later(value, env) == (1, True) and not any(capture_folder.glob("*.capture"))
        patch.setenv(capture_cache.PLACE, os.devnull)
        assert later(value, env) == (1, True)
    check = api._check
    monkeypatch.setattr(api, "_check", lambda *a: shutil.rmtree(capture_folder) or check(*a))
    assert later(value, env) == (1, True)
