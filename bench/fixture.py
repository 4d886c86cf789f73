"""How long small tests take with the pytest fixture, beside the time to start brokers."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.load import LoadError
from bench.tables import figure, judged, table

TESTS, STARTS = 200, 15

SUITE = """
import pika, pytest

@pytest.mark.parametrize("number", range({tests}))
def test_an_order_is_queued(triwire, number):
    with pika.BlockingConnection(pika.URLParameters(triwire.amqp_url)) as connection:
        channel = connection.channel()
        assert channel.queue_declare("orders").method.message_count == 0
        channel.basic_publish("", "orders", b"one kettle")
        assert [each.body for each in triwire.published("orders", count=1)] == [b"one kettle"]
"""
# Only the wait until a broker is ready counts: not its stop, and not its first request.
STARTING = """
import time, triwire
total = 0
for _ in range({starts}):
    began = time.monotonic()
    with triwire.run():
        total += time.monotonic() - began
print(total)
"""


def fixture(compiled: str, runs: int, scale: float) -> str:
    tests, starts = max(1, round(TESTS * scale)), max(1, round(STARTS * scale))
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "test_orders.py").write_text(SUITE.format(tests=tests))
        checkout = Path(__file__).parents[1]
        for name, python, home in (
            ("Compiled", compiled, _home_of(compiled, directory)),
            ("Interpreted", sys.executable, checkout),
        ):
            pairs = [_measure(python, home, directory, starts) for _ in range(runs)]
            testing, starting = map(median, zip(*pairs, strict=True))
            ratio = judged(testing / starting, testing < starting)
            rows.append([name, figure(testing), figure(starting), ratio])
    heads = [f"Seconds for {tests} tests", f"Seconds for {starts} starts", "Tests ÷ starts"]
    return table(["Triwire", *heads], rows)


def _measure(python: str, home: Path, directory: str, starts: int) -> tuple[float, float]:
    """The tests' time is that of the whole pytest process, with its one start of the broker."""
    began = time.monotonic()
    _run([python, "-m", "pytest", "-q", "-p", "triwire._plugin"], home, directory)
    testing = time.monotonic() - began
    return testing, float(_run([python, "-c", STARTING.format(starts=starts)], home, directory))


def _home_of(python: str, directory: str) -> Path:
    ask = [python, "-I", "-c", "import triwire; print(triwire.__file__)"]
    return Path(subprocess.check_output(ask, cwd=directory, text=True)).parents[1]


def _run(command: list[str], home: Path, directory: str) -> str:
    """pytest and pika are borrowed from this environment, behind the Triwire under test."""
    path = os.pathsep.join([str(home), sysconfig.get_path("purelib")])
    variables = os.environ | {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ended = subprocess.run(command, cwd=directory, env=variables, capture_output=True, text=True)
    if ended.returncode:
        raise LoadError(ended.stdout[-2000:] + ended.stderr[-2000:])
    return ended.stdout
