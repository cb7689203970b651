"""Which vendor topics may be granted."""

from core import DroplessError
from core.contract import RESERVED_PREFIXES, check_filter, filters_overlap


def check_grant(topic_filter: str) -> None:
    check_filter(topic_filter)
    for prefix in RESERVED_PREFIXES:
        if topic_filter.startswith(prefix) or (prefix != "$" and filters_overlap(topic_filter, prefix + "#")):
            raise DroplessError(
                f"the filter {topic_filter!r} could match {prefix} topics, which are reserved",
                hint="begin it with the vendor's own first level, as in tele/plug-1/#",
            )


class PublishGrants:
    """A tree of filters by level, so that checking thousands against each other is not quadratic."""

    def __init__(self) -> None:
        self._below: dict[str, PublishGrants] = {}
        self._holder: tuple[str, str] | None = None

    def add(self, device: str, topic_filter: str) -> None:
        node = self
        for level in topic_filter.split("/"):
            node = node._below.setdefault(level, PublishGrants())
        node._holder = (device, topic_filter)

    def rival(self, device: str, topic_filter: str) -> tuple[str, str] | None:
        """Another device, with its filter, that may publish on a topic that this filter matches."""
        levels = topic_filter.split("/")
        waiting = [(self, 0)]
        while waiting:
            node, depth = waiting.pop()
            holder = node._holder
            if holder and holder[0] != device and filters_overlap(holder[1], topic_filter):
                return holder
            level = levels[depth] if depth < len(levels) else "#" if levels[-1] == "#" else None
            names = node._below if level in ("+", "#") else node._below.keys() & {level, "+", "#"}
            waiting += ((node._below[name], depth + 1) for name in names)
        return None
