"""The shape of the code. `make lint` checks the order of the folders."""

import ast
import graphlib
import importlib.util
import re
import tomllib

import pytest

import exactgym
from helpers import ROOT, python

FOLDERS = (
    "core",
    "games",
    "exact",
    "policies",
    "envs",
    "capture",
    "figures",
    "evaluation",
    "agents",
    "experiments",
)


def imports(root):
    """By module, the modules of ours that it imports: at the top, in functions, or for typing."""
    files = [
        *root.glob("*.py"),
        *(file for name in FOLDERS for file in root.glob(f"{name}/**/*.py")),
    ]
    paths = {file: ("exactgym", *file.relative_to(root).with_suffix("").parts) for file in files}
    modules = {file: ".".join(path).removesuffix(".__init__") for file, path in paths.items()}
    ours, graph = set(modules.values()), {}
    for file, module in modules.items():
        found = set()
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                written, package = (
                    "." * node.level + (node.module or ""),
                    ".".join(paths[file][:-1]),
                )
                base = importlib.util.resolve_name(written, package)
                inner = (f"{base}.{alias.name}" for alias in node.names)
                found |= {name if name in ours else base for name in inner}
        graph[module] = found & ours
    return graph


@pytest.mark.slow
def test_no_import_goes_in_a_circle():
    graph = imports(ROOT)
    assert "exactgym.agents.sb3" in graph["exactgym.agents.training"]  # it is inside a function
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph) > 100


@pytest.mark.parametrize(
    "back",
    [
        "def f():\n    from .a import x",
        "if TYPE_CHECKING:\n    from . import a",
        "import exactgym.core.a",
        "from exactgym import name",
    ],
)
def test_a_hidden_circle_would_be_found(back, tmp_path):
    (tmp_path / "core").mkdir()
    (tmp_path / "__init__.py").write_text("from .core.a import name")
    (tmp_path / "core/a.py").write_text("from .b import y")
    (tmp_path / "core/b.py").write_text(back)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports(tmp_path)).prepare()


def source_files():
    return [file for name in FOLDERS for file in ROOT.glob(f"{name}/**/*.py")]


def test_only_the_door_tests_the_class_of_a_problem():
    tested = {
        (file.relative_to(ROOT).as_posix(), kind)
        for file in source_files()
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass")
        for kind in re.findall(r"\w*Problem\b|BothSeats|Unlisted", ast.unparse(node.args[1]))
    }
    # These two take whatever a user passes, and only ask whether it is a problem already.
    assert tested == {("capture/door.py", "Problem"), ("envs/problems.py", "Problem")}


def test_folders_go_two_deep_at_most_and_are_all_installed():
    folders = {file.parent.relative_to(ROOT).parts for file in source_files()}
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert max(map(len, folders)) == 2
    assert {tuple(name.split(".")[1:]) for name in listed} == {(), *folders}


def test_no_module_hides_a_public_name():
    assert not {path.stem for path in ROOT.iterdir()} & set(exactgym.__all__)


@pytest.mark.slow
def test_the_solve_command_imports_no_heavy_library():
    code = (
        "import sys; from exactgym.experiments.cli import app;"
        "app(['solve', 'dice-race', '--set', 'target=5'], standalone_mode=False);"
        "print({'torch', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert python(code).splitlines()[-1] == "set()"


@pytest.mark.slow
def test_solving_imports_neither_torch_nor_matplotlib():
    code = (
        "import sys, gymnasium, exactgym; assert 'numba' not in sys.modules;env ="
        " gymnasium.make('exactgym/DiceRace-v0'); exactgym.solve(env); exactgym.evaluate(env,"
        " 'safe');print({'torch', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert python(code).strip() == "set()"
