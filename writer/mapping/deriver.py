"""From one message to its rows and dead letters."""

from collections.abc import Sequence

from core.contract import outbox_lines
from edge_sensor.protocol import NAME_CHARS_MAX
from writer.mapping.compiling import Mapping
from writer.mapping.contract import array_elements, read_readings
from writer.mapping.draft import Draft, Overflow, Refusal
from writer.mapping.limits import READINGS_MAX
from writer.mapping.outcome import DEAD_LETTER, EMPTY, TOO_MANY_ROWS, TYPED, UNMAPPED, Outcome, Problem
from writer.mapping.routing import Plan, Route
from writer.mapping.shape import Shape
from writer.mapping.texts import storable
from writer.mapping.topics import CONTRACT_ROOTS, TopicIndex

# When either is reached, the cache of routes starts again.
_ROUTES_MAX = 30_000
_ROUTE_CHARS_MAX = 4_000_000
_BRACE = ord("{")


class Deriver:
    def __init__(
        self, mappings: Sequence[Mapping], *, past_us: int, future_us: int, managed_broker: bool
    ) -> None:
        self._past_us, self._future_us, self._managed_broker = past_us, future_us, managed_broker
        shapes = [shape for mapping in sorted(mappings, key=lambda m: m.name) for shape in mapping.shapes]
        self._shapes = sorted(shapes, key=lambda shape: -shape.priority)
        self._index: TopicIndex[int] = TopicIndex()
        for rank, shape in enumerate(self._shapes):
            for pattern in shape.patterns:
                self._index.add(pattern, rank)
        self._routes: dict[str, Route] = {}
        self._route_chars = 0
        self._plans: dict[tuple[bool, tuple[Shape, ...]], Plan] = {}

    def derive(self, topic: str, payload: bytes, received_at: int, device: str | None) -> Outcome:
        """Never raises, whatever the bytes. `device` is the authenticated one, if that is known."""
        route = self._routes.get(topic) or self._find_route(topic)
        plan = route.plan
        device = device or storable(topic[:NAME_CHARS_MAX])
        earliest, latest = received_at - self._past_us, received_at + self._future_us
        draft = Draft(0, [], [], [], [], device, received_at, earliest, latest)
        try:
            if route.root == "outbox":
                _read_outbox(route, _counted(outbox_lines(payload)), draft)
            elif not payload or (plan.choices and _read_mapped(route, payload, None, draft)):
                pass
            elif route.root is None:
                return Outcome(UNMAPPED)
            else:
                items = [payload] if payload[0] == _BRACE else _counted(array_elements(payload))
                read_readings(items, 0, draft, plan.types, route.claim if plan.types else None)
        except Refusal as refusal:
            draft.refuse(None, refusal)
        except Overflow as overflow:
            return Outcome(
                DEAD_LETTER, (), [Problem(None, TOO_MANY_ROWS, overflow.detail, None, overflow.mapping)]
            )
        draft.fates = draft.fates | TYPED if draft.rows else draft.fates or EMPTY
        return draft

    def _find_route(self, topic: str) -> Route:
        root, slash, _ = topic.partition("/")
        in_contract = root in CONTRACT_ROOTS and bool(slash)
        if root == "outbox":
            # The last level is new in each message, so mappings see it as empty.
            topic = topic[: topic.rfind("/") + 1] or topic
            if topic in self._routes:
                return self._routes[topic]
        self._route_chars += len(topic)
        if len(self._routes) >= _ROUTES_MAX or self._route_chars > _ROUTE_CHARS_MAX:
            self._routes, self._plans, self._route_chars = {}, {}, len(topic)
        found = (self._shapes[rank] for rank in sorted(set(self._index.find(topic))))
        shapes = tuple(s for s in found if not s.when_levels or s.levels_of(topic) is not None)
        plan = self._plans.get((in_contract, shapes))
        if plan is None:
            plan = self._plans[in_contract, shapes] = Plan(shapes, in_contract)
        route = self._routes[topic] = Route(topic, root if in_contract else None, plan, self._managed_broker)
        return route


def _counted(readings: list[bytes]) -> list[bytes]:
    if len(readings) > READINGS_MAX:
        raise Overflow(f"more than {READINGS_MAX} readings in one message", None)
    return readings


def _read_outbox(route: Route, lines: list[bytes], draft: Draft) -> None:
    plan = route.plan
    claim = route.claim if plan.types else None
    if not plan.choices:
        read_readings(lines, 0, draft, plan.types, claim)
        return
    for before, line in enumerate(lines):
        if not _read_mapped(route, line, before + 1, draft):
            read_readings([line], before, draft, plan.types, claim)


def _read_mapped(route: Route, payload: bytes, outbox_line: int | None, draft: Draft) -> bool:
    """False if the payload is well formed, but meets no shape's conditions."""
    failure = None
    parsed = False
    for parse, choice in route.plan.choices:
        try:
            documents = parse(payload)
        except Refusal as refusal:
            failure = failure or (refusal, choice.table)
            continue
        if len(documents) > READINGS_MAX:
            raise Overflow(f"more than {READINGS_MAX} readings in one message", choice.table)
        parsed, taken, left, position = True, not documents, False, 0
        for document in documents:
            position += 1
            if document is None:
                draft.fates |= EMPTY
            elif type(document) is Refusal:
                draft.refuse(outbox_line or position, document, choice.table)
            elif shape := choice.certain or choice.pick(document):
                route.read(shape, document, outbox_line or position, draft)
            else:
                left = True
                continue
            taken = True
        if taken:
            if left:
                draft.fates |= UNMAPPED
            return True
    if failure and not parsed:
        draft.refuse(outbox_line, *failure)
    return not parsed
