"""An evaluation's diagnosis as plain data, and that data in words."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ..core.checks import InputError
from .result import Evaluation


def diagnose(result: Evaluation, gradient_steps: int = 0) -> dict[str, Any]:
    """What does not apply to this policy, such as a critic's error, is None."""
    found: dict[str, Any] = {
        "optimal_share": result.optimal_share,
        "episode_length": result.episode_length,
        "mistakes": [asdict(mistake) for mistake in result.mistakes()],
        "critic": None,
        "gradient": None,
    }
    with suppress(InputError):
        found["critic"] = asdict(result.critic_error())
    if gradient_steps and found["critic"] and found["critic"]["kind"] == "V":
        with suppress(InputError):
            cosine = result.gradient_cosine(steps=gradient_steps)
            found["gradient"] = {"cosine": cosine, "steps": gradient_steps}
    return found


def in_words(found: Mapping[str, Any]) -> list[str]:
    lines = [
        f"{found['optimal_share']:.1%} of its decisions are optimal, and an episode takes "
        f"{found['episode_length']:.4g} steps on average."
    ]
    if critic := found["critic"]:
        lines.append(
            f"Its {'critic' if critic['kind'] == 'V' else 'Q-function'} is off by"
            f" {critic['own']:.3g} from its own policy's true values and by {critic['optimal']:.3g}"
            " from the optimal ones (root mean square by visits, in its own rewards, gamma"
            f" {critic['gamma']:g})."
        )
    if (gradient := found["gradient"]) and gradient["cosine"] is not None:
        lines.append(
            f"A policy gradient sampled from {gradient['steps']:,} steps has cosine "
            f"{gradient['cosine']:.3f} with the exact one."
        )
    return lines
