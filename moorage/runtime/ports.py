"""Ports on loopback, for the servers that moorage starts."""

import socket

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Listen on `port` if it is free, and otherwise on any port."""
    try:
        return socket.create_server((HOST, port))
    except OSError:
        return socket.create_server((HOST, 0))


def free_port(preferred: int = 0) -> int:
    """A port for another program to listen on.

    That program takes a moment to start. So the port is left in TIME_WAIT, in which the system
    gives it to nobody who asks for any port, and a server can still ask for it by number.
    """
    with listen(preferred) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])
