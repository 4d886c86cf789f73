"""Loopback ports that stay free until their server listens, whatever other tests start."""

import socket
import sys
from collections import deque

HOST = "127.0.0.1"
MOST_RESERVED = 128

_reserved = deque()


def reserve(port=0):
    """Keep the system from giving this port, or a free one, to anyone who asks for port 0.

    On Linux a socket that is bound and does not listen still lets a server with SO_REUSEADDR have
    the port. Elsewhere it does not, so nothing is held.
    """
    placeholder = socket.socket()
    _reserved.append(placeholder)
    placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    placeholder.bind((HOST, port))
    port = placeholder.getsockname()[1]
    while len(_reserved) > (MOST_RESERVED if sys.platform == "linux" else 0):
        _reserved.popleft().close()
    return port
