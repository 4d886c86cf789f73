"""A network between a node and its database that a test can cut."""

import select
import socket
import threading
from contextlib import suppress

from compat.peers.process import HOST


class Wire:
    """While cut it passes nothing and closes nothing; what was sent meanwhile arrives late."""

    def __init__(self, port):
        self._to = (HOST, port)
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._whole = threading.Event()
        self._whole.set()
        self.cut, self.mend = self._whole.clear, self._whole.set
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.mend()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=[near], daemon=True).start()

    def _carry(self, near):
        with suppress(OSError), near, socket.create_connection(self._to) as far:
            other = {near: far, far: near}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    data = ready.recv(1 << 16)
                    self._whole.wait()
                    if not data:
                        return
                    other[ready].sendall(data)
