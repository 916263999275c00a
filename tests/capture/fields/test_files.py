"""An environment's files are logs or constant data. Either way they are left as they were."""

import io
import json
import pickle
import tempfile

import numpy as np
import pytest
from walks import Walk

from exactgym import InputError, evaluate, solve


def walk(pay, **fields):
    env = type("Filing", (Walk,), {"pay": pay})()
    vars(env).update(fields)
    return env


def writes(env):
    print(env.x, file=env.file, flush=True)
    return -1.0


STREAMS = {
    "a+": lambda path: path.open("a+"),
    "w+": lambda path: path.open("w+"),
    "temporary": lambda _: tempfile.TemporaryFile("w+"),  # noqa: SIM115
    "in memory": lambda _: io.StringIO(),
}


@pytest.mark.parametrize("opened", STREAMS.values(), ids=STREAMS)
def test_a_log_that_could_be_read_is_not_written_to(opened, tmp_path):
    with opened(tmp_path / "log") as file:
        file.write("mine")
        env = walk(writes, file=file)
        assert solve(env).value == pytest.approx(-6)
        assert evaluate(env, lambda _: 0).value == pytest.approx(-6)
        assert env.file is file
        assert (file.tell(), file.seek(0), file.read()) == (4, 0, "mine")


@pytest.mark.parametrize("mode", ["a+", "r+"])
def test_nor_is_one_that_each_step_opens(mode, tmp_path):
    def pay(env):
        with open(env.path, mode) as file:
            file.write("junk")
        return -1.0

    (path := tmp_path / "log").write_text("mine")
    assert solve(walk(pay, path=path)).value == pytest.approx(-6)
    assert path.read_text() == "mine"


def read_after(file, *seek):
    file.seek(*seek)
    return float(file.read(2))


READS = {
    "readline": lambda env: float(env.file.readline()),
    "next": lambda env: float(next(env.file)),
    "a relative seek": lambda env: read_after(env.file, 0, io.SEEK_CUR),
    "a seek from tell": lambda env: read_after(env.file, env.file.tell()),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_reading_on_through_a_file_is_refused(read, tmp_path):
    (path := tmp_path / "pay").write_text("1\n" * 100_000 + "5\n" * 100_000)  # beyond the check
    with path.open() as file:
        with pytest.raises(InputError, match=r"reads .*pay from wherever its last call stopped"):
            solve(walk(read, file=file))
        assert file.tell() == 0


def test_a_seek_in_reset_does_not_cover_the_steps():
    class Rewinds(Walk):
        def start(self):
            self.file.seek(0)

        def pay(self):
            return float(self.file.readline())

    env = Rewinds()
    env.file = io.StringIO("1\n" * 1000)
    with pytest.raises(InputError, match="reads an open StringIO from wherever"):
        solve(env)


@pytest.mark.parametrize(
    ("data", "load"),
    [
        (np.float64(-1).tobytes(), lambda file: np.fromfile(file, count=1)[0]),
        (pickle.dumps(-1.0), pickle.load),
        (b"-1.0", json.load),
    ],
    ids=["fromfile", "pickle", "json"],
)
@pytest.mark.parametrize("mode", ["rb", "r+b"])
def test_data_may_be_read_from_a_place_that_the_step_seeks(data, load, mode, tmp_path):
    def pay(env):
        env.file.seek(2)
        return load(env.file)

    (path := tmp_path / "pay").write_bytes(b".." + data)
    with path.open(mode) as file:
        file.read(1)
        assert solve(walk(pay, file=file)).value == pytest.approx(-6)
        assert file.tell() == 1


def test_paths_that_differ_only_in_a_position_have_not_met():
    class Dice(Walk):
        def step(self, action):
            if self.np_random.integers(1000) == 700:
                self.file.seek(1)
            else:
                self.file.seek(0)
            total = 0
            for _ in range(12):  # too many paths to list unless they meet
                total += int(self.np_random.integers(4))
            return 0, total * self.file.read(1)[0], True, False, {}

    env = Dice()
    env.file = io.BytesIO(bytes([0, 1]))
    assert solve(env).value == pytest.approx(18 / 1000)


def count_in(file):
    file.seek(0)
    count = int(file.read())
    file.seek(0)
    file.write(str(count + 1))
    return count


def reopens(env):
    count = int(env.path.read_text())
    env.path.write_text(str(count + 1))
    return count


def updates(env):
    with open(env.path, "r+") as file:
        return count_in(file)


def appends(env):
    with open(env.path, "a+") as file:
        return count_in(file)


@pytest.mark.parametrize("count", [reopens, updates, appends, lambda env: count_in(env.file)])
def test_a_memory_in_a_file_is_refused_and_left_whole(count, tmp_path):
    (path := tmp_path / "count").write_text("0")
    with path.open("r+") as file, pytest.raises(InputError, match="to which it also writes"):
        solve(walk(lambda env: -1.0 - (count(env) > 10**6), path=path, file=file))
    assert path.read_text() == "0"


def test_a_scratch_file_that_is_written_before_it_is_read_is_allowed(tmp_path):
    def pay(env):
        env.path.write_text("-1")
        return float(env.path.read_text())

    assert solve(walk(pay, path=tmp_path / "scratch")).value == pytest.approx(-6)
