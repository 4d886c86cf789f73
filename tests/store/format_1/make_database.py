"""How `database.sql.xz` was made: `python -m tests.store.format_1.make_database PYTHON`.

PYTHON has Triwire 0.1.0 installed. The dump stands for the databases that users have, so it is not
made again when the code changes.
"""

import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from compat.cluster.postgres import Postgres, programs
from compat.launched import Launched
from tests.store.format_1 import make
from tests.store.format_1.clients import FLAGS, amqp

DUMP = Path(__file__).with_name("database.sql.xz")


def cold_queue(server):
    channel = amqp(server)
    channel.queue_declare("cold", durable=True)
    for number in range(8):
        channel.basic_publish("", "cold", b"%d" % number, make.DURABLE)
    channel.connection.close()


def dump(url):
    """Leaves out the links' private key, which the first node makes again."""
    options = ["--no-owner", "--exclude-table-data=triwire.secrets"]
    text = subprocess.check_output([programs() / "pg_dump", *options, url])
    # Only the latest releases of psql know \restrict and \unrestrict.
    lines = text.splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith((rb"\restrict", rb"\unrestrict")))


def restore(url):
    command = [programs() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    script = lzma.decompress(DUMP.read_bytes())
    subprocess.run(command, input=script, check=True, capture_output=True, timeout=120)


def main(python):
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        flags = (*FLAGS, f"--store={postgres.url}", "--node-name=first")
        with Launched(Path(scratch), flags, env={"PYTHONPATH": ""}, python=python) as server:
            for step in (make.accounts, make.queues, make.topics, cold_queue):
                step(server)
            _connected = make.transactions(server), make.sessions(server)
            server.kill()
        DUMP.write_bytes(lzma.compress(dump(postgres.url)))
    os._exit(0)  # The clients would wait for the broker.


if __name__ == "__main__":
    main(sys.argv[1])
