"""One run on a worker of either kind, where an error is a result and not the end."""

import gc
import re
import sys
import traceback
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeAlias

from ...agents.catalog import TABULAR
from ...core.checks import InputError
from ...core.local_modules import imported_since, noting_files_run
from ...core.user_code import blame
from ...exact.problem import Problem
from ..plan import Plan
from ..pruning import Pruned
from ..store.files import to_json
from ..trial import fresh_problem, run_trial

Result: TypeAlias = dict[str, bytes] | Pruned | str  # a run's files, or why there are none
_last: dict[str, Problem] = {}  # the last game, since a study's runs come game by game


def _in_words(error: BaseException) -> str:
    """Without objects' addresses, so that an error that repeats reads the same."""
    if isinstance(error, InputError):
        words = str(error)
    else:
        words = blame(error) or "".join(traceback.format_exception_only(error)).strip()
    return re.sub(r" at 0x[0-9a-fA-F]+", "", words)


def _problem(plan: Plan) -> Problem:
    """The last run's, unless it was of another game or the agent could have changed its modules."""
    key = to_json(plan.task.fingerprint)
    if plan.shares_modules:
        _last.clear()
        return fresh_problem(plan)
    if key not in _last:
        _last.clear()
        if plan.task.code is not None:
            plan.task.code.forget()
        _last[key] = plan.task.make_problem()
    return _last[key]


def _unforeseen(plan: Plan, known: set[str]) -> dict[str, str]:
    """By name, the paths of the local modules that the run imported but its id does not cover."""
    hashed = {name for code in plan.codes for name in code.module_names}
    return imported_since(known | hashed) if plan.codes else {}


def attempt(plan: Plan) -> Result:
    known, files = set(sys.modules), set[str]()
    try:
        with noting_files_run() if plan.codes else nullcontext(files) as files:
            trial = run_trial(plan, _problem(plan))
        imports = plan.import_digests(sorted({*_unforeseen(plan, known).values(), *files}))
        return replace(trial, run=replace(trial.run, imports=imports)).files
    except Pruned as pruned:
        return pruned.with_traceback(None)
    except (Exception, SystemExit) as error:
        return _in_words(error)
    finally:
        unforeseen = _unforeseen(plan, known)
        for name in unforeseen:  # the next run then imports them too, and says so
            del sys.modules[name]
        if unforeseen or files:
            _last.clear()
        if plan.agent.name not in TABULAR:
            gc.collect()  # a model and its buffers sit in reference cycles
