"""A key for Gymnasium's Blackjack, whose hands come in too many orders to list."""

import sys
import types
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from ...core.heap import Heap
from ..chance.branches import Draw
from ..wrappers.stack import Role, Stack, library_owner, library_stepper
from .expansions import Options

_MODULE = "gymnasium.envs.toy_text.blackjack"
_HANDS = ("player", "dealer")


def _total(hand: list[int]) -> tuple[int, bool]:
    return sum(hand), 1 in hand and sum(hand) <= 11


def _key(env: Any) -> Hashable:
    """Of a hand only its total counts, whether an ace can be 11, and whether it is a natural."""
    player, dealer = env.player, env.dealer
    is_natural = len(player) == 2 and sum(player) == 11
    return _total(player), is_natural, _total(dealer), dealer[0]


def _while_dealing(env: Any, draw: Draw) -> Hashable:
    """While a card is drawn `step` holds nothing of its own, so the key serves there too."""
    return _key(env) if id(sys.modules[_MODULE].draw_card.__code__) in draw.place else None


def _mentions_hands(code: types.CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    words = (*code.co_names, *(each for each in code.co_consts if type(each) is str))
    return any(word in _HANDS for word in words) or any(map(_mentions_hands, inner))


def _is_plain(stack: Stack) -> bool:
    """Whether only Gymnasium's own code looks at the hands, so that the key is sure to hold."""
    module = sys.modules.get(_MODULE)
    if module is None or not isinstance(stack.bare, module.BlackjackEnv):
        return False
    functions = (each for each in Heap(stack.layers).objects if type(each) is types.FunctionType)
    others = [each for each in functions if library_owner(each) is None]
    replaces_rules = any(each in vars(module).values() for each in others)
    return not (replaces_rules or any(_mentions_hands(each.__code__) for each in others))


def for_blackjack(stack: Stack, options: Options) -> Options:
    if not _is_plain(stack):
        return options
    if library_stepper(stack.bare) == "BlackjackEnv" and not stack.having(Role.OTHER):
        options = replace(options, situation=_while_dealing)
    return options if options.key else replace(options, key=_key, key_covers=_HANDS)
