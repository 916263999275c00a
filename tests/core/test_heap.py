import numpy as np
import pytest

from exactgym.core.heap import Heap


@pytest.mark.slow
def test_the_walk_finds_what_a_jax_function_holds_and_stays_out_of_jax():
    jax = pytest.importorskip("jax")
    rng, memory = np.random.default_rng(0), []

    @jax.jit
    def policy(observation):
        memory.append(rng.random())
        return jax.numpy.argmax(observation)

    heap = Heap([policy])
    assert heap.generators == [rng] and any(each is memory for each in heap.containers)
    assert len(heap.objects) < 1000
