"""One run on a worker of either kind, where an error is a result and not the end."""

import gc
import re
import traceback
from typing import TypeAlias

from ...agents.catalog import TABULAR
from ...core.checks import InputError
from ...core.user_code import blame
from ...exact.problem import Problem
from ..plan import Plan
from ..pruning import Pruned
from ..task import Task
from ..trial import run_trial

Result: TypeAlias = dict[str, bytes] | Pruned | str  # a run's files, or why there are none
_last: list[tuple[Task, Problem]] = []  # the last game, since a study's runs come game by game


def _in_words(error: BaseException) -> str:
    """Without objects' addresses, so that an error that repeats reads the same."""
    if isinstance(error, InputError):
        words = str(error)
    else:
        words = blame(error) or "".join(traceback.format_exception_only(error)).strip()
    return re.sub(r" at 0x[0-9a-fA-F]+", "", words)


def attempt(plan: Plan) -> Result:
    try:
        if not _last or _last[0][0] != plan.task:
            _last[:] = [(plan.task, plan.task.make_problem())]
        return run_trial(plan, _last[0][1]).files
    except Pruned as pruned:
        return pruned.with_traceback(None)
    except (Exception, SystemExit) as error:
        return _in_words(error)
    finally:
        if plan.agent.name not in TABULAR:
            gc.collect()  # a model and its buffers sit in reference cycles
