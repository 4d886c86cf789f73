"""A network between a node and its database that a test can cut, slow down and measure."""

import select
import socket
import threading
import time
from contextlib import suppress

from compat.peers.process import HOST


class Wire:
    """While cut it passes nothing and closes nothing; what was sent meanwhile arrives late.

    As a pooler does, it reaches the database from an address of its own, `source`.
    """

    def __init__(self, port, source=HOST, round_trip_seconds=0):
        self.sent = self.received = 0  # bytes, as the node sees them
        self._source = (source, 0)
        self._round_trip_seconds = round_trip_seconds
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
        with (
            suppress(OSError),
            near,
            socket.create_connection(self._to, source_address=self._source) as far,
        ):
            other = {near: far, far: near}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            asked = False
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    data = ready.recv(1 << 16)
                    self._whole.wait()
                    if not data:
                        return
                    if ready is near:
                        self.sent += len(data)
                    else:
                        self.received += len(data)
                        if asked and self._round_trip_seconds:
                            time.sleep(self._round_trip_seconds)
                    asked = ready is near
                    other[ready].sendall(data)
