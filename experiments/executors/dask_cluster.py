"""Running plans on a Dask cluster. Plans go out and files come back, so no disk is shared."""

import random
import sys
import threading
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ...core.checks import InputError
from ...core.progress import notice
from ..plan import Plan, library_versions
from .attempt import Result, attempt

_one_at_a_time = threading.Lock()  # SB3 seeds the whole process, and Dask's tasks are threads


def _give_dask_its_own_generator() -> None:
    """A worker's other threads draw from `random` at every heartbeat, and to retry or compress.

    That would shift an agent's seeded stream, and look like draws by the rules of a game.
    """
    own = random.Random()
    for module, name, stand_in in (
        ("dask.sizeof", "random", own),
        ("distributed.comm.core", "random", own),
        ("distributed.utils_comm", "random", own),
        ("distributed.protocol.compression", "randint", own.randint),
    ):
        if module in sys.modules:
            setattr(sys.modules[module], name, stand_in)


def _on_worker(plan: Plan, versions: dict[str, str]) -> Result:
    if differing := [
        f"{k} {v}, not {versions[k]}" for k, v in library_versions().items() if v != versions[k]
    ]:
        return f"The worker has {'; '.join(differing)}. Install the client's versions there."
    with _one_at_a_time:
        _give_dask_its_own_generator()
        return attempt(plan)


def run_on_cluster(plans: Sequence[Plan], address: str) -> Iterator[tuple[Plan, Result]]:
    """Each plan with its result, as they finish. Dask redoes the runs of a worker that is lost."""
    try:
        from distributed import Client, KilledWorker, wait
    except ModuleNotFoundError:
        raise InputError(
            "--scheduler needs Dask. In the project's folder, run: pip install '.[dask]'"
        ) from None
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler is empty. Give an address, such as tcp://127.0.0.1:8786.")
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or correct it."
        ) from None
    with client:
        if not client.nthreads():
            notice(f"{address} has no workers yet; waiting for some.")
        queue = iter(plans)
        pending: dict[Any, Plan] = {}
        while True:
            room = max(2 * len(client.nthreads()), 2) - len(pending)  # so results do not pile up
            for plan in islice(queue, max(room, 0)):
                pending[client.submit(_on_worker, plan, library_versions(), pure=False)] = plan
            if not pending:
                return
            try:
                finished = wait(list(pending), timeout=2, return_when="FIRST_COMPLETED").done
            except TimeoutError:
                continue
            for future in finished:
                try:
                    result = future.result()
                except KilledWorker:
                    result = "It crashed every worker that it was given to."
                except Exception as error:
                    if client.status != "running":
                        raise ConnectionError(f"The scheduler at {address} was lost") from None
                    result = f"{type(error).__name__}: {error}"
                yield pending.pop(future), result
