"""What the system calls of a load cost by themselves: C programs that only read, write and sync."""

import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from bench.load import PATIENCE, Load, LoadError
from compat.peers.process import HOST, free_ports, running

BATCH_BYTES = 1_000_000  # a Kafka producer's largest batch
LISTENING = "listening"


@contextmanager
def start(directory: Path, program: str):
    """Run `mqtt.c` or `log.c`. Either's port is the peer's `mqtt_port`."""
    source, built = Path(__file__).with_name(f"{program}.c"), directory / program
    subprocess.run(["cc", "-O2", "-o", built, source], check=True)
    (port,) = free_ports(1)
    log_file = directory / "floor.log"
    with running(
        [built, port], log_file, lambda: LISTENING in log_file.read_text(), mqtt_port=port
    ) as peer:
        yield peer


@contextmanager
def batches(broker, load: Load):
    """Sends `log.c` the bytes of so many records, and reads them back."""
    batch = b"x" * BATCH_BYTES
    with socket.create_connection((HOST, broker.mqtt_port), PATIENCE) as connection:

        def write(size: int) -> None:
            for start in range(0, size, BATCH_BYTES):
                connection.sendall(batch[: size - start])

        def send(count: int, rate: float) -> list[float]:
            left, room = -(-count * load.size // 4096) * 4096, bytearray(BATCH_BYTES)
            threading.Thread(target=write, args=(left,), daemon=True).start()
            while left:
                if not (size := connection.recv_into(room)):
                    raise LoadError(f"the floor's program has ended: {broker.log()}")
                left -= size
            return []

        yield send
