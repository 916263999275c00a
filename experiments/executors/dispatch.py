"""Picking the executor that the command line asks for."""

from ...core.checks import InputError
from .base import Executor
from .dask_cluster import Cluster
from .local import LocalWorkers, usable_cores


def executor_for(workers: int | None, scheduler: str | None) -> Executor:
    """Nothing is started or connected to until there is a run to train."""
    if scheduler is None:
        return LocalWorkers(workers or min(usable_cores(), 8))
    if workers:
        raise InputError(
            "--workers counts local processes, and --scheduler uses a cluster's. Give one."
        )
    return Cluster(scheduler)
