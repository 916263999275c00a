"""What the learners that replay their samples share."""

from typing import Any

import numpy as np
import torch

from .stream import Steps, Stream, joined


class _Buffer:
    """The latest `size` samples."""

    def __init__(self, size: int) -> None:
        self._size, self._added = size, 0

    def add(self, steps: Steps) -> None:
        if not self._added:
            self._kept = Steps(*(np.empty((self._size, *x.shape[1:]), x.dtype) for x in steps))
        places = (self._added + np.arange(len(steps.actions))) % self._size
        for kept, new in zip(self._kept, steps, strict=True):
            kept[places] = new
        self._added += len(places)

    def sample(self, rng: np.random.Generator, count: int) -> Steps:
        chosen = rng.integers(min(self._added, self._size), size=count)
        return Steps(*(each.take(chosen, axis=0) for each in self._kept))


class Replay:
    """The loop of an agent with a replay buffer. Subclasses give `_act` and `_learn_from`."""

    def __init__(self, model: Any, stream: Stream, rng: np.random.Generator) -> None:
        self._model, self._stream, self._rng = model, stream, rng
        self._buffer = _Buffer(max(model.buffer_size, model.n_envs))

    def _act(self) -> Steps:
        raise NotImplementedError

    def _learn_from(self, batch: Steps) -> None:
        raise NotImplementedError

    @torch.no_grad()
    def collect(self) -> Steps:
        model, taken = self._model, []
        for _ in range(model.train_freq.frequency):
            taken.append(self._act())
            self._buffer.add(taken[-1])
            model.num_timesteps += model.n_envs
            model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
            model._on_step()  # in which a DQN lowers its exploration and renews its target network
        return joined(taken)

    def update(self, latest: Steps) -> None:
        model = self._model
        if model.num_timesteps <= model.learning_starts:
            return
        for _ in range(model.gradient_steps if model.gradient_steps >= 0 else len(latest.actions)):
            self._learn_from(self._buffer.sample(self._rng, model.batch_size))
            model._n_updates += 1
