"""Ports for the servers that tests start, and waiting for those servers."""

import atexit
import itertools
import socket
import time
from contextlib import ExitStack, suppress

# Below the ports that the system hands out by itself. Any connection could take one of those between
# our choosing it and the server's opening it.
_PORTS = itertools.count(20_000)


def free_port():
    """Return a TCP port that no other test gets, in this process or another, until this one ends."""
    while True:
        port = next(_PORTS)
        with suppress(OSError), ExitStack() as unless_free:
            # Holding the UDP port of the same number tells the others, and is not in the server's way.
            reservation = unless_free.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            reservation.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            atexit.register(unless_free.pop_all().close)
            return port


def wait_until(condition, seconds=60, every=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(every)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
