"""Random streams, for kernels that draw many episodes.

Each environment owns one SplitMix64 stream (Steele, Lea and Flood, 2014), a single uint64, so its
episodes do not depend on the others. Kernels draw for many side by side, in *lanes*, by short
loops: those that mix bits vectorise, and in those that read tables the reads overlap.

Uncompiled, `U` and `SIGNED` give Python's integers, while NumPy's would wrap or become floats. So
an entry goes through one of them before any arithmetic, and whatever can pass 2⁶⁴ is masked.
"""

import threading

import numpy as np

from ...core.arrays import Array
from ...core.jit import SIGNED, U, lean

GAMMA, WORD = 0x9E3779B97F4A7C15, 2**64 - 1
LANES = 512  # at a time, so that their working arrays stay in the nearest cache


class _Scratch(threading.local):
    """This thread's working arrays, of which each row has an entry for each lane."""

    def __init__(self) -> None:
        self.words, self.numbers = np.empty((2, LANES), np.uint64), np.empty((2, LANES), np.int64)


scratch = _Scratch()


@lean
def after(state: int, draws: int) -> int:
    """Return the state of a stream after so many more draws."""
    return (U(state) + U(draws) * U(GAMMA)) & U(WORD)


@lean
def bits_of(state: int) -> int:
    """Return SplitMix64's output for a state."""
    z = (state ^ (state >> 30)) * U(0xBF58476D1CE4E5B9) & U(WORD)
    z = (z ^ (z >> 27)) * U(0x94D049BB133111EB) & U(WORD)
    return z ^ (z >> 31)


@lean(work=lambda _, envs, __: len(envs))
def uniforms(streams: Array, envs: Array, out: Array) -> None:
    """Put the next number, strictly between 0 and 1, of each listed stream in `out`."""
    for k in range(len(envs)):
        streams[U(envs[k])] = state = after(streams[U(envs[k])], 1)
        out[k] = (SIGNED(bits_of(state) >> 12) + 0.5) * 2.0**-52
