"""A real PostgreSQL on loopback: the system's if it has one, else conda-forge's."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import asyncpg
import psutil

from compat.peers.process import HOST, free_ports
from compat.toolchains import conda
from compat.waiting import eventually

# PostgreSQL will not run as root.
AS_USER = {"user": "nobody"} if os.geteuid() == 0 else {}


def programs():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return installed[-1].parent if installed else conda("postgres", "postgresql") / "bin"


def query(url, text, *arguments):
    async def ask():
        connection = await asyncpg.connect(url, timeout=60)
        try:
            return await connection.fetch(text, *arguments, timeout=60)
        finally:
            await connection.close()

    return asyncio.run(ask())


@contextmanager
def locking(url, statement):
    """Holds the locks that a statement takes."""
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(url, timeout=10))
        try:
            runner.run(connection.execute(f"BEGIN; {statement}"))
            yield
        finally:
            runner.run(connection.close())


class Postgres:
    """A server of its own, or with `primary` a synchronous standby of that one."""

    def __init__(self, primary=None):
        self.directory = Path(tempfile.mkdtemp(prefix="triwire-postgres-"))
        if AS_USER:
            shutil.chown(self.directory, "nobody")
        (self.port,) = free_ports(1)
        self.url = self.url_of("postgres")
        self.process = None
        self._data = self.directory / "data"
        try:
            self._set_up(primary)
        except BaseException:
            self.__exit__()
            raise

    def _set_up(self, primary):
        if primary is None:
            self._run("initdb", "--username=triwire", "--auth=trust", "--no-sync")
            with (self._data / "pg_hba.conf").open("a") as rules:
                rules.write("host all all 127.0.0.0/8 trust\n")
        else:
            self._run("pg_basebackup", "-d", primary.url, "-R", "--checkpoint=fast", "--no-sync")
        self.start()
        if primary is not None:
            primary.await_standbys("*")
            in_step = "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"
            eventually(lambda: len(query(primary.url, in_step)))

    def await_standbys(self, names):
        """From now on, commits wait for these. With "" they wait for none."""
        query(self.url, f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        query(self.url, "SELECT pg_reload_conf()")
        eventually(lambda: query(self.url, "SHOW synchronous_standby_names")[0][0] == names)

    def serve_tls(self, certificate):
        """From now on, offer this trustme certificate."""
        for name in "server.crt", "server.key":
            certificate.private_key_and_cert_chain_pem.write_to_path(self._data / name)
            (self._data / name).chmod(0o600)
            if AS_USER:
                shutil.chown(self._data / name, "nobody")
        query(self.url, "ALTER SYSTEM SET ssl = on")
        query(self.url, "SELECT pg_reload_conf()")
        eventually(lambda: query(self.url, "SHOW ssl")[0][0] == "on")

    def url_of(self, database, *ports):
        hosts = ",".join(f"{HOST}:{port}" for port in ports or [self.port])
        return f"postgresql://triwire@{hosts}/{database}"

    def new_database(self):
        name = f"t{uuid.uuid4().hex}"
        query(self.url, f"CREATE DATABASE {name}")
        return name

    def start(self):
        command = [programs() / "postgres", "-D", self._data, "-p", str(self.port), "-h", HOST]
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "-k", ""], stdout=log, stderr=log, cwd=self.directory, **AS_USER
            )
        eventually(self._answers, 120)

    def kill(self):
        """Every process of the server at once, as a power cut would."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            children = psutil.Process(self.process.pid).children()
            for each in children:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            self.process.kill()
            self.process.wait()

    def promote(self):
        query(self.url, "SELECT pg_promote()")

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()
        with suppress(OSError, asyncpg.PostgresError):
            return query(self.url, "SELECT 1")

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self._data, *arguments]
        subprocess.run(
            command, check=True, capture_output=True, cwd=self.directory, timeout=120, **AS_USER
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)
