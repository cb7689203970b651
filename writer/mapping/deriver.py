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
from writer.mapping.shortcut import shortcut_for
from writer.mapping.texts import storable
from writer.mapping.topics import CONTRACT_ROOTS, TopicIndex

# When either is reached, the cache of routes starts again.
_ROUTES_MAX = 60_000
_ROUTE_CHARS_MAX = 4_000_000
_BRACE = ord("{")
_TOO_MANY_READINGS = f"more than {READINGS_MAX} readings in one message"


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
        self._shortcuts = {shape: shortcut_for(shape) for shape in shapes}
        self._forget_routes()

    def _forget_routes(self) -> None:
        self._routes: dict[str, Route] = {}
        self._outbox_routes: dict[str, Route] = {}  # By all but the last level, which is new in each message.
        self._route_chars = 0
        self._plans: dict[tuple[bool, tuple[Shape, ...]], Plan] = {}

    def derive(
        self,
        topic: str,
        payload: bytes,
        received_at: int,
        device: str | None,
        lines: list[bytes] | None = None,
    ) -> Outcome:
        """Never raises, whatever the bytes. `device` is the authenticated one, if that is known.

        `lines` are an outbox message's, if the caller has split them already.
        """
        route = (
            self._routes.get(topic) or self._outbox_routes.get(topic.rpartition("/")[0]) or self._route(topic)
        )
        device = device or storable(topic[:NAME_CHARS_MAX])
        earliest, latest = received_at - self._past_us, received_at + self._future_us
        draft = Draft(0, [], [], [], [], device, received_at, earliest, latest)
        try:
            if route.root == "outbox":
                items = lines or outbox_lines(payload)
            elif not payload or (route.plan.choices and _read_mapped(route, payload, None, draft)):
                items = []
            elif route.root is None:
                return Outcome(UNMAPPED)
            else:
                items = [payload] if payload[0] == _BRACE else array_elements(payload)
            if len(items) > READINGS_MAX:
                raise Overflow(_TOO_MANY_READINGS, None)
            if route.plan.choices and route.root == "outbox":
                for before, item in enumerate(items):
                    if not _read_mapped(route, item, before + 1, draft):
                        read_readings([item], before, draft, route if route.types else None)
            elif items:
                read_readings(items, 0, draft, route if route.types else None)
        except Refusal as refusal:
            draft.refuse(None, refusal)
        except Overflow as overflow:
            problem = Problem(None, TOO_MANY_ROWS, overflow.detail, None, overflow.mapping)
            return Outcome(DEAD_LETTER, (), [problem])
        draft.fates = draft.fates | TYPED if draft.rows else draft.fates or EMPTY
        return draft

    def _route(self, topic: str) -> Route:
        if (
            len(self._routes) + len(self._outbox_routes) >= _ROUTES_MAX
            or self._route_chars > _ROUTE_CHARS_MAX
        ):
            self._forget_routes()
        self._route_chars += len(topic)
        root, slash, _ = topic.partition("/")
        in_contract = root in CONTRACT_ROOTS and bool(slash)
        routes, key = self._routes, topic
        if in_contract and root == "outbox":
            routes, key = self._outbox_routes, topic.rpartition("/")[0]
            topic = key + "/"
        found = (self._shapes[rank] for rank in sorted(set(self._index.find(topic))))
        shapes = tuple(s for s in found if not s.when_levels or s.levels_of(topic) is not None)
        plan = self._plans.get((in_contract, shapes))
        if plan is None:
            plan = self._plans[in_contract, shapes] = Plan(shapes, in_contract)
        routes[key] = Route(topic, root if in_contract else None, plan, self._shortcuts, self._managed_broker)
        return routes[key]


def _read_mapped(route: Route, payload: bytes, outbox_line: int | None, draft: Draft) -> bool:
    """False if the payload is well formed, but meets no shape's conditions."""
    direct = route.direct
    if direct is not None and direct[0](payload, outbox_line or 1, draft, direct[1], direct[2]):
        return True
    failure = None
    parsed = False
    for parse, choice in route.plan.choices:
        try:
            documents = parse(payload)
        except Refusal as refusal:
            failure = failure or (refusal, choice.table)
            continue
        if len(documents) > READINGS_MAX:
            raise Overflow(_TOO_MANY_READINGS, choice.table)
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
