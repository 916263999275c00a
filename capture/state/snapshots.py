"""An environment's state as one hashable value, from which it can also be put back."""

from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.backup import as_array, fill
from ...core.heap import ABSENT, ATOMS, Field, Heap, Namespace, contents
from ..chance.signals import Refusal
from ..decks.cards import Dealer
from ..fields.counters import StepRange
from ..fields.field_roles import FieldRole, FieldRoles
from ..generators.sources import ListingSources
from .book_keeping import FieldEncoder
from .deck_encoder import DeckEncoder
from .encoding import Decoder, Samples, has_negative_zero, is_unchanging
from .reuse import MIN_OBJECTS, Reusable

Snapshot: TypeAlias = tuple[Any, ...]  # one encoded value for each of `Snapshots.names`
_Slot: TypeAlias = tuple[Namespace, str, Field, FieldRole]
_SIGN_READERS = {"arctan2", "atan2", "copysign", "signbit"}
_COMPOUND = (Decoder.container, Decoder.instance)


class _Entries(NamedTuple):
    """Where some entries of a snapshot are read."""

    slots: list[tuple[Any, str, _Slot, bool]]  # the fields' `get`, the name, and if it is state
    changing: list[tuple[Any, Field | None]]  # each container or array, and a field that holds it


class Snapshots:
    """The taker and restorer of snapshots of the fields that vary.

    Args:
        heap: the objects.
        roles: the roles of their fields.
        sources: the listing generators.
        seeded: whether a real generator in the state may go on as a listing one.
        real: book-keeping fields that are restored to some real value, and not to a placeholder.

    Attributes:
        names: the name of each entry of a snapshot, for messages.
        known: the objects that are encoded by their identity.
        totals: a real value that each total has had.
        outer: the indices of the entries that lie outside the bare environment.
    """

    def __init__(
        self,
        heap: Heap,
        roles: FieldRoles,
        sources: ListingSources,
        seeded: bool,
        real: Set[Field],
    ) -> None:
        self._sign_readers = sorted(heap.names & _SIGN_READERS)
        self._roles, self._encoder = roles, FieldEncoder(heap, roles, sources, seeded, real)
        self.heap, self.known, self.know = heap, self._encoder.known, self._encoder.identity
        self.totals: Samples = self._encoder.totals
        self._dealer: Dealer | None = None
        self._reusable: dict[_Slot, Reusable] = {}
        every = [(*slot, field, roles.known[field]) for slot, field in roles.slots.items()]
        self._unread = [(s.fields, name) for s, name, _, role in every if role is FieldRole.UNREAD]
        self._slots = [each for each in every if each[3] is not FieldRole.UNREAD]
        self.fields = [field for _, _, field, _ in self._slots]
        holders = (heap.holders(thing) for thing in roles.changing)
        self._holders = [*self.fields, *(roles.slots[h[0]] if h else None for h in holders)]
        self.names = [str(field or "a default") for field in self._holders]
        owners = [*(space.owner for space, *_ in self._slots), *roles.changing]
        self.outer = [i for i, owner in enumerate(owners) if not heap.is_inner(owner)]
        self._every, self._outer = self._entries(range(len(owners))), self._entries(self.outer)

    def _entries(self, indices: Sequence[int]) -> _Entries:
        count, things = len(self._slots), self._roles.changing
        slots = [self._slots[i] for i in indices if i < count]
        return _Entries(
            [(each[0].fields.get, each[1], each, each[3] is FieldRole.STATE) for each in slots],
            [(things[i - count], self._holders[i]) for i in indices if i >= count],
        )

    def key_covers(self, names: tuple[str, ...]) -> None:
        """Count all but these fields as outer, where a key is not for the whole environment."""
        self.outer = [i for i, f in enumerate(self._holders) if f is None or f.name not in names]
        self._outer = self._entries(self.outer)

    def follow_cards(self, dealer: Dealer) -> None:
        """Let the snapshots from now on hold this dealer's cards."""
        self._dealer, self._encoder.decks = dealer, DeckEncoder(self._encoder, dealer)

    def is_unset(self, encoded: object) -> bool:
        """Return whether an entry of a snapshot is None or absent."""
        return encoded is None or encoded == self._encoder.identity(ABSENT)

    @property
    def has_counters(self) -> bool:
        """Whether the snapshot that was last restored has any."""
        return bool(self._encoder.decoder.counters)

    @property
    def counts_steps(self) -> bool:
        """Whether any field is taken for a step counter."""
        return not {FieldRole.COUNTS_UP, FieldRole.COUNTS_DOWN}.isdisjoint(
            self._roles.known.values()
        )

    @property
    def has_sets(self) -> bool:
        """Whether any snapshot holds a set."""
        return self._encoder.has_sets

    @property
    def shares_big_arrays(self) -> bool:
        """Whether any snapshot holds a shared, read-only array."""
        return bool(self._encoder.big)

    def restore(self, snapshot: Snapshot, when: StepRange | int, with_totals: bool = False) -> None:
        """Put the objects in the state of `snapshot`, once. The arguments are `restorer`'s."""
        self.restorer(snapshot, when, with_totals)()

    def restorer(
        self, snapshot: Snapshot, when: StepRange | int, with_totals: bool = False
    ) -> Callable[[], None]:
        """Return a function that puts the objects in the state of `snapshot`, as often as needed.

        Args:
            snapshot: one that `take` gave.
            when: the step. For a plain integer, the counters are plain integers.
            with_totals: whether totals get a real value that they have had, which must not matter.
        """
        encoder, dealer = self._encoder, self._dealer
        samples = self.totals | encoder.samples if with_totals else encoder.samples
        decode = Decoder(encoder.known, self._roles, when, samples, with_totals, dealer)
        absent, shared, fresh = self._unread[:], [], []
        for slot, encoded in zip(self._slots, snapshot):  # noqa: B905
            space, name = slot[:2]
            is_dict = type(space.fields) is dict
            if samples or not is_dict or not is_unchanging(encoded):
                is_set = is_dict and type(encoded) is tuple and encoded[0] is not Decoder.same
                put = space.fields.__setitem__ if is_set else space.put
                fresh.append((put, name, self._maker(slot, encoded, decode)))
            elif (value := decode(encoded)) is ABSENT:
                absent.append((space.fields, name))
            else:
                shared.append((space.fields, name, value))
        changing = zip(self._roles.changing, snapshot[len(self._slots) :], strict=True)
        fills = [_filler(thing, encoded, decode) for thing, encoded in changing]
        is_flat = not (fresh or fills or dealer)

        def restore() -> None:
            encoder.decoder = decode
            for fields, name in absent:
                fields.pop(name, None)
            for fields, name, value in shared:
                fields[name] = value
            if is_flat:
                return
            decode.made = []
            if dealer:
                dealer.begin()
            for put, name, make in fresh:
                put(name, make())
            for fill_again in fills:
                fill_again()

        return restore

    def _maker(self, slot: _Slot, encoded: Any, decode: Decoder) -> Callable[[], Any]:
        """Return a function that gives a field's value."""
        if type(encoded) is not tuple:
            return lambda: encoded
        if encoded[0] in _COMPOUND and not decode.samples:
            return partial(self._compound, slot, encoded, decode)
        return partial(encoded[0], decode, *encoded[1:])

    def _compound(self, slot: _Slot, encoded: Any, decode: Decoder) -> Any:
        """Return a value of many objects. The last one serves again if nothing has changed it."""
        first, last = len(decode.made), self._reusable.get(slot)
        if last and last.encoded is encoded and last.first == first and last.is_intact():
            decode.made += last.objects
            return last.value
        decode.reach = first
        value = encoded[0](decode, *encoded[1:])
        if decode.reach == first and len(decode.made) - first >= MIN_OBJECTS:
            self._reusable[slot] = Reusable(value, encoded, decode.made[first:], first)
        return value

    def take(self, t: int, counting: bool | None = None, outer_only: bool = False) -> Snapshot:
        """Return the present state.

        Args:
            t: the number of steps so far.
            counting: True after a step and False after a reset, where counters must have behaved as
                such; None where play does not go on.
            outer_only: whether to take only the entries in `outer`.
        """
        encoder, (slots, changing) = self._encoder, self._outer if outer_only else self._every
        encoder.t, encoder.counting = t, counting
        if encoder.new_objects or encoder.bases or encoder.hidden:
            encoder.forget_objects()
            encoder.hidden = []
        encoded = []
        for get, name, slot, is_state in slots:
            value = get(name, ABSENT)
            if is_state and type(value) in ATOMS:
                encoded.append(value)
                continue
            space, encoder.name, field, role = slot
            encoder.field = field
            if not is_state:
                if value is ABSENT and space.is_instance:
                    value = getattr(space.kind, name, ABSENT)
                encoded.append(encoder.non_state(field, role, value))
            elif self._reusable and (last := self._reusable.get(slot)) and last.value is value:
                encoded.append(last.encode(encoder))
            else:
                encoded.append(encoder.encode(value))
        for thing, holder in changing:
            array = as_array(thing)
            if isinstance(array, np.ndarray) and not array.dtype.hasobject:
                encoded.append(array.tobytes())
            else:
                encoder.field, encoder.name = holder, holder.name if holder else ""
                if isinstance(thing, set):
                    encoder.note_set(thing)
                encoded.append(encoder.encode(tuple(contents(thing))))
        if encoder.hidden:
            encoder.check_aliases()
        if encoder.decks:
            encoder.decks.finish()
        if self._sign_readers and has_negative_zero(tuple(encoded)):
            raise Refusal(
                f"can have -0.0 in its state, which equals 0.0, but which {self._sign_readers[0]} "
                "tells from it. Add 0.0 to a number that it negates, or use integers."
            )
        return tuple(encoded)

    def take_dealt(self, t: int, counting: bool) -> Snapshot:
        """Return the present state, in which every card is drawn, as it would be with real cards.

        It is only for comparing, since it leaves out which arrays share memory.
        """
        self._encoder.ignores_views = True
        try:
            return self.take(t, counting)
        finally:
            self._encoder.ignores_views = False


def _fill_set(thing: set[object], items: Iterable[object]) -> None:
    """Give a set these items, and the same place for its next `pop` on every run."""
    fill(thing, [7])
    set.pop(thing)
    fill(thing, list(items))


def _filler(thing: Any, encoded: Any, decode: Decoder) -> Callable[[], object]:
    """Return a function that gives one of the heap's containers or arrays these contents."""
    if isinstance(thing, set):
        return lambda: _fill_set(thing, decode(encoded))
    if type(encoded) is not bytes:
        return lambda: fill(thing, list(decode(encoded)))
    array = as_array(thing)
    return partial(array.__setitem__, ..., np.frombuffer(encoded, array.dtype).reshape(array.shape))
