"""The record that declares a built-in agent. `catalog.py` has one for each.

Nothing here imports torch, so that agents can be listed and a study checked without it.
"""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, get_args

from gymnasium.spaces import Box, Discrete, MultiDiscrete

from ..core.spaces import Space
from ..exact.problem import Problem, TabularProblem

Settings: TypeAlias = Mapping[str, Any]
SettingTypes: TypeAlias = Mapping[str, type]  # `str` is for a number that may also be "auto"
FastLoop: TypeAlias = Literal["on-policy", "dqn", "sac", "td3"]

ACTIVATIONS = {"relu": "ReLU", "tanh": "Tanh", "elu": "ELU", "silu": "SiLU"}  # in torch.nn
# The settings that go to an SB3 policy, and not to its algorithm.
POLICY_SETTINGS = {
    *("net_arch", "critic_arch", "activation", "log_std_init", "ortho_init"),
    *("n_quantiles", "n_critics"),
    *("lstm_hidden_size", "n_lstm_layers", "shared_lstm", "enable_critic_lstm"),
}
_NOT_SETTINGS = ("seed", "device", "verbose", "stats_window_size", "_init_setup_model")


def typed(numbers: str = "", whole: str = "", flags: str = "", auto: str = "") -> dict[str, type]:
    """Return the type of each setting, from names that are listed by type and apart by spaces."""
    listed = (numbers, float), (whole, int), (flags, bool), (auto, str)
    return {name: kind for names, kind in listed for name in names.split()}


def _type_of(parameter: inspect.Parameter) -> type:
    """Return the type of its default; or float, if it may be one and its default is no text."""
    may_be_float = float in (parameter.annotation, *get_args(parameter.annotation))
    kind = type(parameter.default)
    return float if may_be_float and kind is not str else kind


class OwnSettings(NamedTuple):
    """The settings of a network that SB3 does not know. The reference explains them."""

    steps: int = 0
    n_envs: int = 1
    random_starts: float = 0.0
    episode_steps: int = 0
    stagger: int = 0
    rounding: float = 0.0
    reward_scale: float = 1.0
    reward_shift: float = 0.0
    average: float = 0.0
    learning_rate_decay: float = 1.0
    learning_rate_fall: float = 0.0
    ent_coef_decay: float = 1.0
    log_std_fall: float = 0.0
    value_limit: float = 0.0
    critic_memory: int = 0
    soap: bool = False
    antithetic: bool = False
    noise: float = 0.0
    frame_stack: int = 1

    @classmethod
    def of(cls, settings: Settings) -> "OwnSettings":
        return cls(**{name: settings[name] for name in cls._fields if name in settings})


class Sizes(NamedTuple):
    """The library's defaults for the settings that decide how much memory a network needs."""

    net_arch: list[int]
    n_critics: int
    batch_size: int | None  # None if a batch is the whole rollout
    n_steps: int = 0  # of a rollout; 0 for an agent that replays its samples
    train_freq: int = 0
    n_quantiles: int = 1
    lstm_hidden_size: int = 0  # 0 for a network with no LSTM
    n_lstm_layers: int = 0


@dataclass(frozen=True)
class AgentSpec:
    """A built-in agent.

    Attributes:
        algorithm: its name, as a user types it.
        actions: the kinds of action space that it takes. With `MultiDiscrete` it takes any finite
            one.
        defaults: settings that hold wherever `settings.toml` gives no tuned value.
        is_tuned: False for the variant that ignores `settings.toml`, such as `ppo-default`.
        plays_both_seats: whether it learns by self-play, so that its exploitability is reported.
    """

    algorithm: str
    _: KW_ONLY
    actions: tuple[type[Space], ...] = (Discrete, MultiDiscrete)
    defaults: Settings = field(default_factory=dict)
    is_tuned: bool = True
    plays_both_seats: bool = False
    is_tabular: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return self.algorithm if self.is_tuned else f"{self.algorithm}-default"

    @property
    def accepted(self) -> SettingTypes:
        """Every setting that it takes."""
        return typed("random_starts", "steps n_envs episode_steps")

    def unfit(self, problem: Problem) -> str:
        """Return why it cannot learn `problem`, or "" if it can."""
        if problem.box and Box not in self.actions:
            return f"it needs discrete actions (set {problem.box.action_space.discrete_setting})"
        if not problem.box and Discrete not in self.actions:
            return "it needs a continuous action"
        if problem.captured and MultiDiscrete not in self.actions:
            space = problem.captured.numbering.action_space
            if not isinstance(space, Discrete):
                return "it needs a Discrete action"
            if space.start:
                return "it needs actions that count from 0"
        if self.is_tabular and not problem.tabular:
            return "it needs finitely many states"
        return ""


@dataclass(frozen=True)
class TableAgent(AgentSpec):
    """A learner that keeps a table.

    Attributes:
        learn: called with a problem, settings, a seed and a number of points. It yields the steps
            taken and the model, at the start and that many more times.
        settings: those that it takes besides `gamma` and the ones that every agent does.
    """

    learn: Callable[[TabularProblem, Settings, int, int], Iterator[tuple[int, Any]]]
    settings: SettingTypes
    is_tabular = True

    @property
    def accepted(self) -> SettingTypes:
        return {**super().accepted, "gamma": float, **self.settings}


@dataclass(frozen=True)
class NetworkAgent(AgentSpec):
    """An algorithm of Stable-Baselines3's kind.

    Attributes:
        source: its class, as "module:Name".
        settings: those that it takes besides the ones that every network does. By default they are
            read from the signatures of the class, and then checking a study imports torch.
        policy: the name of its class of policy, for flat observations.
        sizes: for the estimate of its memory.
        fast_loop: the loop of `fast_loops` that makes the same updates, if one does.
        takes_masks: whether it keeps to action masks.
        check: refuses settings that do not go together.
    """

    source: str
    settings: SettingTypes | None = None
    policy: str = field(default="MlpPolicy", kw_only=True)
    sizes: Sizes = field(kw_only=True)
    fast_loop: FastLoop | None = None
    takes_masks: bool = False
    check: Callable[[Settings], None] = lambda _: None

    def load_class(self) -> Any:
        return pkgutil.resolve_name(self.source)

    def settings_in_signatures(self) -> dict[str, type]:
        """Return the numbers and flags that its class and its policy's class take."""
        algorithm = self.load_class()
        taken = inspect.signature(algorithm.policy_aliases[self.policy]).parameters
        parameters = [each for each in taken.values() if each.name in POLICY_SETTINGS]
        parameters += inspect.signature(algorithm).parameters.values()
        types = {each.name: _type_of(each) for each in parameters if each.name not in _NOT_SETTINGS}
        return {name: kind for name, kind in types.items() if kind in (int, float, bool, str)}

    @cached_property
    def accepted(self) -> SettingTypes:
        ours = typed(
            "reward_scale reward_shift average rounding learning_rate_decay learning_rate_fall",
            "frame_stack stagger",
            "soap",
        )
        listed = self.settings_in_signatures() if self.settings is None else self.settings
        if self.fast_loop == "on-policy" and Box in self.actions:
            ours["antithetic"] = bool
        if self.fast_loop == "on-policy":
            ours["critic_memory"] = int
        if self.fast_loop == "dqn":
            ours["value_limit"] = float
        if self.fast_loop == "td3":
            ours["log_std_fall"] = float
        return {**super().accepted, **ours, "net_arch": list, "activation": str, **listed}
