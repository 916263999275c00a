"""However an MDP's matrices are written, they mean the same or say how to convert them."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from exactgym import InputError, from_arrays, solve

# A machine is new, worn or broken. It is run, or serviced.
P = np.array([[[0.7, 0.3, 0], [0, 0.6, 0.4], [0, 0, 1]], [[1, 0, 0], [0.9, 0.1, 0], [0.2, 0, 0.8]]])
R = np.array([[10, -1], [6, -2], [0, -5.0]])
BY_OUTCOME = np.arange(18.0).reshape(2, 3, 3) - 7


def iterated(P, R):
    v = np.zeros(P.shape[1])
    for _ in range(600):
        v = (R + 0.9 * (P @ v).T).max(axis=1)
    return pytest.approx(v, abs=1e-9)


def values(P, R, **more):
    return solve(from_arrays(P, R, 0.9, **more)).values


def tuples(array):
    return tuple(map(tuples, array)) if np.ndim(array) else float(array)


def objects(items):
    array = np.empty(len(items), dtype=object)
    for i, item in enumerate(items):
        array[i] = item
    return array


def wide_indices(p):
    matrix = sparse.csr_array(p)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def halved(p):
    """Every entry is stored twice, zeros too, and backwards."""
    columns = np.tile([2, 2, 1, 1, 0, 0], 3)
    return sparse.csr_array((p[:, ::-1].repeat(2) / 2, columns, [0, 6, 12, 18]))


MATRICES = {
    f"{name}_{kind}": getattr(sparse, f"{name}_{kind}")
    for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
    for kind in ("array", "matrix")
} | {"matrix": np.matrix, "wide": wide_indices, "halved": halved}
LAYOUTS = {
    **{name: lambda x, kind=kind: [kind(p) for p in x] for name, kind in MATRICES.items()},
    "lists": np.ndarray.tolist,
    "tuples": tuples,
    "fortran": np.asfortranarray,
    "generator": lambda x: (p for p in x),
    "fractions": np.vectorize(Fraction),
    "object array": lambda x: objects([sparse.csr_matrix(p) for p in x]),
    "dense and sparse": lambda x: [x[0], sparse.csr_array(x[1])],
    "sparse cube": sparse.coo_array,
    "by state": lambda x: x.transpose(1, 0, 2),
    "by state, tuples": lambda x: tuples(x.transpose(1, 0, 2)),
    "by state, sparse": lambda x: [sparse.csr_array(p) for p in x.transpose(1, 0, 2)],
    "by state, sparse cube": lambda x: sparse.coo_array(x.transpose(1, 0, 2)),
}

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # np.matrix


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_means_the_same(name):
    written = LAYOUTS[name]
    assert values(written(P), R) == iterated(P, R)
    assert values(written(P), written(BY_OUTCOME)) == iterated(P, (P * BY_OUTCOME).sum(axis=2).T)


@pytest.mark.parametrize("written", [tuples, np.matrix, sparse.csr_matrix, np.int8, np.float32])
def test_every_way_of_writing_rewards_means_the_same(written):
    assert values(P, written(R)) == iterated(P, R)
    for by_state in (R[:, 0], R[:, :1]):
        assert values(P, written(by_state)) == iterated(P, R[:, :1])


SQUARE, SQUARE_R = np.array([*P, np.eye(3)[::-1]]), np.arange(9.0).reshape(3, 3) % 5
SQUARE_BY_OUTCOME = np.arange(27.0).reshape(3, 3, 3) % 7


@pytest.mark.parametrize("written", [np.asarray, np.ndarray.tolist, sparse.coo_array])
@pytest.mark.parametrize(("layout", "axes"), [("actions", (0, 1, 2)), ("states", (1, 0, 2))])
def test_layout_says_what_the_first_axis_of_a_square_p_and_r_is(layout, axes, written):
    moves, paid = (written(each.transpose(axes)) for each in (SQUARE, SQUARE_BY_OUTCOME))
    assert values(moves, SQUARE_R, layout=layout) == iterated(SQUARE, SQUARE_R)
    mean = (SQUARE * SQUARE_BY_OUTCOME).sum(axis=2).T
    assert values(moves, paid, layout=layout) == iterated(SQUARE, mean)
    assert values(written(P.transpose(axes)), R, layout=layout) == iterated(P, R)


def test_layout_is_asked_for_just_where_the_readings_of_one_array_differ():
    symmetric = (SQUARE + SQUARE.transpose(1, 0, 2)) / 2
    for moves, paid in (SQUARE, SQUARE_R), (symmetric, SQUARE_BY_OUTCOME):
        with pytest.raises(InputError, match=r'layout="actions".*layout="states"'):
            values(moves, paid)
    assert values(symmetric, SQUARE_R) == iterated(symmetric, SQUARE_R)
    assert values(list(SQUARE), SQUARE_R) == iterated(SQUARE, SQUARE_R)


def test_a_square_p_that_is_valid_only_by_state_is_not_guessed_at():
    moves, paid = SQUARE.copy(), SQUARE_R.copy()
    moves[0, 1], paid[1, 0] = np.nan, -np.inf
    right = iterated(SQUARE, paid)
    assert values(moves, paid) == right
    with pytest.raises(InputError, match='pass layout="states"'):
        values(moves.transpose(1, 0, 2), paid)
    assert values(moves.transpose(1, 0, 2), paid, layout="states") == right


@pytest.mark.parametrize(
    "written",
    [np.asarray, np.float64, np.ndarray.tolist, lambda x: [sparse.csr_array(p) for p in x]],
)
def test_float32_rows_are_scaled_to_sum_to_one(written):
    weights = np.random.default_rng(1).random((2, 200, 200), dtype=np.float32)
    rough = weights / weights.sum(axis=2, keepdims=True)
    assert values(written(rough), np.full(200, 3), start=rough[0, 0]) == pytest.approx(30, abs=1e-9)


@pytest.mark.parametrize(("dust", "kind"), [(-1e-17, float), (-3e-16, float), (-3e-8, np.float32)])
def test_rounding_below_zero_is_no_outcome(dust, kind):
    clean = P.astype(kind)
    dusty = np.where(P == 0, kind(dust), clean)
    paid = np.where(P == 0, -np.inf, BY_OUTCOME)
    assert from_arrays(dusty, paid, 0.9).P[0] == from_arrays(clean, BY_OUTCOME, 0.9).P[0]


def test_a_rare_outcome_is_kept():
    assert solve(from_arrays([[[1, 1e-20], [0, 1]]], [0, 1e20], 0.5)).value == pytest.approx(2)


def test_the_matrices_given_are_neither_changed_nor_kept():
    given, paid, ends = [halved(p * (1 + 1e-11)) for p in P], R.copy(), np.zeros(3, bool)
    paid[0, 1] = -np.inf
    before, right = given[0].data.copy(), iterated(P, paid)
    env = from_arrays(given, paid, 0.9, terminal=ends)
    assert np.array_equal(given[0].data, before) and paid[0, 1] == -np.inf
    given[0].data[:], paid[:], ends[:] = 0, 0, True
    assert solve(env).values == right


def converted(P, R, **names):
    """After running the last line of the message."""
    with pytest.raises(InputError) as refusal:
        from_arrays(P, R, 0.9)
    names |= {"P": P, "R": R, "np": np}
    exec(str(refusal.value).splitlines()[-1], names)
    return values(names["P"], names["R"])


@pytest.mark.parametrize("written", [np.asarray, np.ndarray.tolist, sparse.csr_matrix])
def test_state_action_pairs_get_the_line_that_converts_them(written):
    s, a = [2, 0, 1, 1], [1, 0, 0, 1]
    Q, paid = written(P[a, s]), R[s, a].tolist()
    with pytest.raises(InputError, match="P, R = R, P"):
        from_arrays(paid, Q, 0.9)
    allowed = np.where([[1, 0], [1, 1], [0, 1]], R, -np.inf)
    assert converted(Q, paid, s_indices=s, a_indices=a) == iterated(P, allowed)


def test_other_known_layouts_get_the_line_that_converts_them():
    last, right = P.transpose(1, 2, 0), iterated(P, R)
    assert converted(last, R) == right
    assert converted(last, np.broadcast_to(R[:, None], last.shape)) == right
    assert converted(R, P.transpose(1, 0, 2)) == right
    assert converted(P, R.T) == right
    assert converted(P.transpose(0, 2, 1), R) == right


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ([0.2, 0, 0.7], "sum to 0.9,"),
        ([0.2, 0, 0.8000001], "sum to 1.0000001,"),
        (np.float32([0.2, 0, 0.7999]), "sum to 0.9998"),
        ([1e-17, 0, 0], "sum to 1e-17"),
        ([0.5, -0.5, 0], "probability -0.5"),
        ([0.2 + 1e-9, -1e-9, 0.8], "probability -1e-09"),
        ([np.nan, 0, 1], "probability nan"),
        ([np.inf, 0, 0], "sum to inf"),
    ],
)
def test_a_wrong_row_is_refused_by_state_and_action(row, words):
    wrong = P.copy()
    wrong[1, 2] = row
    for written in (wrong, LAYOUTS["by state"](wrong), LAYOUTS["csc_array"](wrong)):
        with pytest.raises(InputError, match=f"'action 1' at state 2 .*{words}"):
            from_arrays(written, R, 0.9)


@pytest.mark.parametrize("reward", [np.nan, np.inf])
def test_a_wrong_reward_is_refused_by_state_and_action(reward):
    by_choice, by_outcome = R.copy(), BY_OUTCOME.copy()
    by_choice[2, 1] = by_outcome[1, 2, 0] = reward
    for paid in (by_choice, by_outcome):
        with pytest.raises(InputError, match=f"'action 1' at state 2 has the reward {reward}"):
            from_arrays(P, paid, 0.9)


def outside(column):
    return [sparse.csr_array(([1.0] * 3, [0, column, 0], [0, 1, 2, 3]), (3, 3))] * 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"P": []}, "square"),
        ({"P": None}, "square"),
        ({"P": P[0]}, r"pass \[P\]"),
        ({"P": [P[0], np.eye(2)]}, "all of one size"),
        ({"P": [[[1, 0], [1]]]}, "rows of one length"),
        ({"P": dict(enumerate(P))}, "is a dict"),
        ({"P": outside(3)}, "outside it"),
        ({"P": outside(-1)}, "outside it"),
        ({"P": outside(3), "R": BY_OUTCOME}, "outside it"),
        ({"layout": "rows"}, "actions.*states"),
        ({"layout": "states"}, "can only be actions"),
        ({"R": "high"}, "not an array of numbers"),
        ({"start": [0.5, 0.4, 0]}, "the start sum to 0.9"),
        ({"start": [0, 0, 0]}, "the start sum to 0"),
        ({"start": [1.5, -0.5, 0]}, "the start has the probability -0.5"),
        ({"terminal": [3]}, "at most 2"),
        ({"terminal": [-1]}, "at least 0"),
        ({"terminal": [0.5]}, "fraction"),
        ({"terminal": "goal"}, "not a number"),
        ({"terminal": [True, False]}, "3 booleans"),
        ({"terminal": [0, 0, 1]}, "could be a mask"),
    ],
)
def test_bad_input_is_explained(change, words):
    with pytest.raises(InputError, match=words):
        from_arrays(**{"P": P, "R": R, "discount": 0.9} | change)


@pytest.mark.parametrize("states", [2, 3])
def test_a_data_frame_is_read_by_its_numbers_and_not_its_labels(states):
    moves = P[:, :states, :states] / P[:, :states, :states].sum(axis=2, keepdims=True)
    frames = [pd.DataFrame(each) for each in moves]
    assert values(frames, pd.DataFrame(R[:states])) == iterated(moves, R[:states])


def test_masked_entries_are_not_passed_over():
    given = {"np": np, "R": np.ma.masked_equal(R, 10)}
    with pytest.raises(InputError, match="masked") as refusal:
        values(P, given["R"])
    exec(str(refusal.value).splitlines()[-1], given)
    assert values(P, given["R"]) == iterated(P, np.where(R == 10, -np.inf, R))


@pytest.mark.filterwarnings("error")
def test_a_float32_discount():
    assert solve(from_arrays(P, R, np.float32(0.5))).value == solve(from_arrays(P, R, 0.5)).value
