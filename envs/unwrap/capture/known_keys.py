"""A key for Gymnasium's Blackjack, whose hands come in too many orders to list."""

import sys
import types
from collections.abc import Hashable
from typing import Any

from ....core.heap import Heap
from ..stack import Stack, library_owner

HANDS = ("player", "dealer")


def blackjack_key(env: Any) -> Hashable:
    """Of a hand only its total counts, whether it holds an ace, and whether it is a natural."""
    player, dealer = env.player, env.dealer
    is_natural = len(player) == 2 and sum(player) == 11
    return sum(player), 1 in player, is_natural, sum(dealer), 1 in dealer, dealer[0]


def _mentions_hands(code: types.CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    words = (*code.co_names, *(each for each in code.co_consts if type(each) is str))
    return any(word in HANDS for word in words) or any(map(_mentions_hands, inner))


def is_plain_blackjack(stack: Stack) -> bool:
    """Whether only Gymnasium's own code looks at the hands, so that the key is sure to hold."""
    module = sys.modules.get("gymnasium.envs.toy_text.blackjack")
    if module is None or not isinstance(stack.bare, module.BlackjackEnv):
        return False
    functions = (each for each in Heap(stack.layers).objects if type(each) is types.FunctionType)
    others = [each for each in functions if library_owner(each) is None]
    replaces_rules = any(each in vars(module).values() for each in others)
    return not (replaces_rules or any(_mentions_hands(each.__code__) for each in others))
