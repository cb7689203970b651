import random
import socket
from pathlib import Path

FIRST_PORT = 10_000
BLOCK = 10  # The most writers that `up` runs: each takes the port after the last one's.


def is_free(port: int, host: str = "127.0.0.1") -> bool:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        return False
    return True


def answers(port: int) -> bool:
    try:
        socket.create_connection(("127.0.0.1", port), timeout=1).close()
    except OSError:
        return False
    return True


def free_blocks(count: int) -> list[int]:
    """Free ports, each followed by more free ones, that no outgoing connection will be given meanwhile."""
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    blocks = range(FIRST_PORT, 65_536 - BLOCK, BLOCK)
    shuffled = random.SystemRandom().sample(blocks, len(blocks))
    shuffled.sort(key=lambda first: low - BLOCK < first <= high)
    free = (first for first in shuffled if all(map(is_free, range(first, first + BLOCK))))
    return [next(free) for _ in range(count)]
