"""Keeping Beam's local runner off the network while a peer runs on it."""

from typing import Any


def listen_on_loopback() -> None:
    """Rebind the runner's servers, which take no password. Beam has no option for their address."""
    import grpc

    make_server = grpc.server

    def loopback_server(*args: Any, **kwargs: Any) -> Any:
        server = make_server(*args, **kwargs)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda address: add_port(f"127.0.0.1:{address.rpartition(':')[2]}")
        return server

    grpc.server = loopback_server
