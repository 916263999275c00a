"""What programs can see of exactgym, in the form that `fixtures/release-1` recorded it.

Only public names are used here, so this runs against any release.
"""

import hashlib
import importlib
import inspect
import json

import gymnasium as gym
import numpy as np
import typer

import exactgym
from exactgym.experiments import statistics
from exactgym.experiments.cli import app
from helpers import ROOT, batch, case, cli, sb3_batch

FIXTURES = ROOT / "tests/fixtures"


def signature(thing):
    found = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def public_lines():
    """Every public name, signature, environment and flag, one to a line, as in `public.txt`."""
    for module in (exactgym, exactgym.exact, exactgym.testing, statistics):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            made_by_users = inspect.isfunction(thing) or name in ("Outcome", "ExactCallback")
            yield path + (signature(thing) if made_by_users else "")
    env = gym.make("exactgym/DiceRace-v0", target=3)
    for thing in (
        exactgym.solve(env),
        exactgym.evaluate(env, "safe"),
        exactgym.Game(),
        exactgym.VectorGame(),
    ):
        for name in dir(thing):
            method = getattr(type(thing), name, None)
            if not name.startswith("_"):
                yield f"{type(thing).__name__}.{name}" + (
                    signature(method) if inspect.isfunction(method) else ""
                )
    for game in cli("list", "--json").json["games"][:7]:
        env = gym.make(game["id"])
        yield f"{game['id']} {game['name']} {env.observation_space.shape} {env.action_space}"
        yield from (
            f"{game['id']} {name}={json.dumps(value)}" for name, value in game["settings"].items()
        )
        yield from (f"{game['id']} policy {name}" for name in game["policies"])
        yield from (f"{game['id']} agent {name}" for name in game["agents"])
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"exactgym {name} {parameter.opts[0]}" for parameter in command.params)


def exported(module_name):
    """Each name in a module's `__all__`, with the signature of a function or a built-in game."""
    module, found = importlib.import_module(module_name), {}
    for name in module.__all__:
        thing = getattr(module, name)
        called = inspect.isfunction(thing) or hasattr(thing, "__dataclass_fields__")
        found[name] = signature(thing) if called else ""
    return found


def key_paths(value, path=""):
    """Every key of a JSON document by its path, such as `curve[].steps`."""
    if isinstance(value, list):
        return {found for each in value for found in key_paths(each, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    paths = {f"{path}.{key}".lstrip("."): each for key, each in value.items()}
    return set(paths).union(*(key_paths(each, inner) for inner, each in paths.items()))


def json_keys(command, scratch):
    words = [word.format(fixtures=FIXTURES, out=scratch) for word in command.split()]
    said = cli(*words, "--json", typed="0\n" * 50)
    return sorted(key_paths(json.loads(said.out)))


def result_columns(folder):
    return {name: list(table) for name, table in exactgym.load_results(folder)._asdict().items()}


def _digest(steps):
    """Rounded, so that the last bit of a logarithm on another processor does not count."""
    numbers = np.concatenate([np.ravel(part).astype(float) for step in steps for part in step])
    return hashlib.sha256((numbers.round(2) + 0.0).tobytes()).hexdigest()[:16]


def play_single(env):
    steps = [env.reset(seed=1)[:1]]
    for action in _actions(env.action_space, 1):
        steps.append(env.step(action[0])[:4])
        if any(steps[-1][2:]):
            steps.append(env.reset()[:1])
    return _digest(steps)


def play_native(envs):
    first, actions = envs.reset(seed=1)[:1], _actions(envs.single_action_space, envs.num_envs)
    return _digest([first, *(envs.step(each)[:4] for each in actions)])


def _play_sb3(envs):
    first, actions = [envs.reset()], _actions(envs.action_space, envs.num_envs)
    return _digest([first, *(envs.step(each)[:3] for each in actions)])


def _actions(space, count):
    pattern = np.arange(30 * count).reshape(30, count) ** 2 // 7
    if isinstance(space, gym.spaces.Box):
        return (pattern[..., None] % 8 / 8 - 1).astype(np.float32)
    return pattern % space.n


def seeded_episodes(name):
    return {
        "single": play_single(case(name)),
        "native": play_native(batch(name, 3, max_episode_steps=5)),
        "sb3": _play_sb3(sb3_batch(name, 3, seed=1, max_episode_steps=5, random_starts=0.3)),
    }


def values(name):
    results = {policy: exactgym.evaluate(case(name), policy) for policy in ("optimal", "random")}
    return {policy: result.value for policy, result in results.items()}
