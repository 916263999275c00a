import os
from contextlib import closing
from functools import partial

import pytest

from exactgym.experiments.executors.local import LocalWorkers
from exactgym.experiments.study import read_study


@pytest.mark.slow
def test_workers_that_have_trained_share_other_jobs_and_errors_come_home(lab):
    plans = read_study(lab.study).plans
    with closing(LocalWorkers(2)) as workers:
        assert workers.share([os.getpid]) == [os.getpid()]  # none is started just for this
        trained = list(workers.train(lambda: plans.pop() if plans else None, lambda _: None))
        assert sorted(plan.seed for plan, _ in trained) == [0, 1, 2]
        *pids, power = workers.share([os.getpid, os.getpid, partial(pow, 2, 5)])
        assert set(pids) == {lab.begun(seed).pid for seed in range(3)} and power == 32
        with pytest.raises(ZeroDivisionError):
            workers.share([partial(divmod, 1, 0)])
