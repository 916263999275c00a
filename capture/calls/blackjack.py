"""A key for Gymnasium's Blackjack, whose hands come in too many orders to list."""

import sys
import types
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from ...core.heap import Heap, names_in, strings_in
from ...core.loaded import loaded
from ..chance.paths import Draw
from ..wrappers.roles import Role, is_library_code, library_class
from ..wrappers.stack import Stack
from .options import Options

_MODULE = "gymnasium.envs.toy_text.blackjack"
_HANDS = ("player", "dealer")


def _total(hand: list[int]) -> tuple[int, bool]:
    return sum(hand), 1 in hand and sum(hand) <= 11


def _key(env: Any) -> Hashable:
    """Return what counts of the hands: totals, usable aces, a natural and the card shown."""
    player, dealer = env.player, env.dealer
    is_natural = len(player) == 2 and sum(player) == 11 and 1 in player
    return _total(player), is_natural, _total(dealer), dealer[0]


def _while_dealing(env: Any, draw: Draw) -> Hashable:
    """Return the key at one of the game's own draws, if each card so far is in a hand."""
    is_own = id(env.step.__code__) in draw.place or id(env.reset.__code__) in draw.place
    holds_card = id(sys.modules[_MODULE].draw_hand.__code__) in draw.place
    return _key(env) if is_own and not holds_card else None


def _is_plain(stack: Stack) -> bool:
    """Return whether only Gymnasium's own code looks at the hands, so that the key holds."""
    if not isinstance(stack.bare, loaded(_MODULE, "BlackjackEnv")):
        return False
    functions = (each for each in Heap(stack.layers).objects if type(each) is types.FunctionType)
    others = [each for each in functions if not is_library_code(each)]
    replaces_rules = any(each in vars(sys.modules[_MODULE]).values() for each in others)
    words = set().union(*(names_in(each.__code__) | strings_in(each.__code__) for each in others))
    return not replaces_rules and words.isdisjoint(_HANDS)


def for_blackjack(stack: Stack, options: Options) -> Options:
    """Return `options` with the built-in key, if the environment is Gymnasium's Blackjack."""
    if not _is_plain(stack):
        return options
    is_stock = library_class(stack.bare) is sys.modules[_MODULE].BlackjackEnv
    if is_stock and not stack.having(Role.OTHER, Role.ACTION):
        options = replace(options, situation=_while_dealing)
    return options if options.key else replace(options, key=_key, key_covers=_HANDS)
