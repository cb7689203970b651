import random
import socket
from pathlib import Path

FIRST_PORT = 10_000
WRITERS_MAX = 10  # That `up` runs. Each takes the port after the last one's.
BLOCK = 32  # Room for all of a stack's ports, so that any one in use keeps other stacks out of the rest.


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
    reserved = (first for first in free if _reserve(first + BLOCK - 1))
    return [next(reserved) for _ in range(count)]


def _reserve(port: int) -> bool:
    """Leave it in TIME_WAIT, so that for the next minute no other stack chooses its block."""
    with socket.socket() as listener:
        try:
            listener.bind(("127.0.0.1", port))
        except OSError:
            return False
        listener.listen()
        with socket.create_connection(("127.0.0.1", port)):
            listener.accept()[0].close()
    return True
