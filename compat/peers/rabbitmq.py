"""RabbitMQ 4.2 from conda-forge, with Erlang's port mapper and distribution on loopback too."""

import os
from contextlib import contextmanager
from pathlib import Path

from compat import toolchains
from compat.peers.process import HOST, accepts, free_ports, running

CONFIG = """\
distribution.listener.interface = {host}
log.console = true
log.console.level = warning
log.file = false
"""
TCP_CONFIG = "listeners.tcp.1 = {host}:{port}\n"
TLS_CONFIG = """\
listeners.tcp = none
listeners.ssl.1 = {host}:{port}
ssl_options.certfile = {tls}
ssl_options.keyfile = {tls}
ssl_options.verify = verify_none
"""
MANAGEMENT_CONFIG = """\
management.tcp.ip = {host}
management.tcp.port = {http_port}
collect_statistics_interval = 500
"""
MANAGEMENT = "rabbitmq_management"


def install() -> Path:
    return toolchains.conda("rabbitmq", "rabbitmq-server=4.2")


def rabbitmqadmin() -> Path:
    """The Python script that the management plugin ships, which is rabbitmqadmin 1."""
    return next(install().glob(f"lib/rabbitmq/plugins/{MANAGEMENT}-*/priv/www/cli/rabbitmqadmin"))


@contextmanager
def start(directory: Path, *plugins: str, tls: Path | None = None):
    """With the plugin `MANAGEMENT`, the peer has an `http_url`. `tls` has a certificate and key."""
    prefix = install()
    port, http_port, mapper_port, distribution_port = free_ports(4)
    managed = MANAGEMENT in plugins
    config = CONFIG + (TLS_CONFIG if tls else TCP_CONFIG) + MANAGEMENT_CONFIG * managed
    ports = {"port": port, "http_port": http_port}
    (directory / "rabbitmq.conf").write_text(config.format(host=HOST, tls=tls, **ports))
    enabled = ",".join(["rabbitmq_consistent_hash_exchange", *plugins])
    (directory / "enabled_plugins").write_text(f"[{enabled}].\n")
    loopback = "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false"
    env = {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": directory,
        "ERL_EPMD_ADDRESS": HOST,
        "ERL_EPMD_PORT": mapper_port,
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": distribution_port,
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": loopback,
        "RABBITMQ_CONFIG_FILE": directory / "rabbitmq.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": directory / "enabled_plugins",
        "RABBITMQ_MNESIA_BASE": directory / "data",
        "RABBITMQ_LOG_BASE": directory / "log",
    }
    # Left to Erlang, the port mapper would become a daemon and outlive the broker.
    mapper = [prefix / "bin" / "epmd"]
    server = [prefix / "lib" / "rabbitmq" / "sbin" / "rabbitmq-server"]
    addresses = {"amqp_port": port, "amqp_url": f"amqp://guest:guest@{HOST}:{port}/%2F"}
    if managed:
        addresses["http_url"] = f"http://{HOST}:{http_port}"

    def ready():
        return accepts(port) and (not managed or accepts(http_port))

    with (
        running(mapper, directory / "epmd.log", lambda: accepts(mapper_port), env),
        running(server, directory / "server.log", ready, env, **addresses) as peer,
    ):
        yield peer
