"""A command is one decorated function, and its progress is shown by its scope."""

import re

from exactgym.core.progress import Scope
from exactgym.experiments.cli.common import Output
from helpers import cli, python

MODULE = '''
from .common import GameName, Output, command


@command("greet")
def greet(out: Output, game: GameName, times: int = 1) -> None:
    """Say hello to a game."""
    out.document = {"greeted": [game] * times}
    out.say(f"Hello, {game}.")
'''
# The folder of commands gains a module, without anything being written into the package.
WITH_MODULE = """
import importlib.util, sys
spec = importlib.util.find_spec("exactgym.experiments.cli")
spec.submodule_search_locations.append(".")
spec.loader.exec_module(sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
for words in ("--help", "greet pig", "greet pig --times 2 --json"):
    sys.modules[spec.name].app(words.split(), standalone_mode=False)
print({"numba", "pandas", "torch"} & set(sys.modules))
"""


def test_a_new_module_with_one_decorated_function_is_a_command(tmp_path):
    (tmp_path / "greet.py").write_text(MODULE)
    assert " ".join(python(WITH_MODULE, cwd=tmp_path).split()).endswith(
        'greet Say hello to a game. Hello, pig. { "greeted": [ "pig", "pig" ] } set()'
    )


def test_help_lists_the_commands_by_their_places():
    listed = re.findall(r"^  (\w+) ", cli("--help").out.partition("Commands:")[2], re.MULTILINE)
    assert " ".join(listed) == (
        "list solve evaluate train compare run tune scorecard report advise play distill "
        "tournament exploitability equilibrium reproduce answers hardness"
    )


def test_progress_is_logged_by_its_scope_and_not_by_its_words(capsys):
    out = Output(as_json=False)
    out.show_progress("Training", 0, 2, Scope.JOB)
    out.show_progress("Learning", 0, 2, Scope.TRAINING)
    assert capsys.readouterr().err == "Learning...\n"
