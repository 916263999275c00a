"""PENDING: deleted once experiments/ has moved to CATALOG."""

from .spec import POLICY_SETTINGS

LASTING = (*POLICY_SETTINGS, "gamma", "gae_lambda", "use_sde", "reward_scale", "reward_shift")
