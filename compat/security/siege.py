"""A broker under a cap on memory and processor time, and a bystander whom it must go on serving."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from compat.launched import Launched
from compat.security.clients import Mqtt
from compat.test_listeners import listener
from tests.http.rest import PASSWORD

PROTOCOLS = ("kafka", "amqp", "mqtt", "http")
MEMORY_BYTES = 768 * 2**20
PROCESSOR_SECONDS = 120

# The standard listeners let a client in as `load`; those named `locked_*` ask for a login.
CONFIG = (
    f'[users.load]\npassword = "{PASSWORD}"\nread = [">"]\nwrite = [">"]\nmanage = [">"]\n'
    f'[namespaces.aside]\n[users.bystander]\npassword = "{PASSWORD}"\nnamespace = "aside"\n'
    'read = [">"]\nwrite = [">"]\n'
    + "".join(f'[listeners.{each}]\nanonymous_user = "load"\n' for each in PROTOCOLS)
    + "".join(listener(f"locked_{each}", each) for each in PROTOCOLS)
)


@contextmanager
def capped(directory, flags, python):
    flags = [f"--admin-password={PASSWORD}", *flags]
    with Launched(directory, flags, CONFIG, python=python) as server:
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (MEMORY_BYTES,) * 2)
        resource.prlimit(server.pid, resource.RLIMIT_CPU, (PROCESSOR_SECONDS,) * 2)
        yield server


@contextmanager
def bystander(server):
    """Sends itself messages from before the block until after it. `-s` shows its longest wait."""
    over, seen = Event(), len(server.log())

    def round_trip():
        start = time.monotonic()
        mqtt.send("alive", "still")
        assert mqtt.receive().payload == b"still"
        return time.monotonic() - start

    def persist():
        waits = [round_trip()]
        while not over.wait(0.01):
            waits.append(round_trip())
        return max(*waits, round_trip())

    with Mqtt(server, "bystander") as mqtt, ThreadPoolExecutor(1) as thread:
        mqtt.watch("alive")
        longest = thread.submit(persist)
        try:
            yield
        finally:
            over.set()
        print(f"the bystander waited {longest.result() * 1000:.0f} ms at most")
    assert "Traceback" not in server.log()[seen:]
