"""The URLs, roles and networks through which a node reaches its database."""

import socket
from contextlib import closing

import pytest
import trustme

from broker.store.changes import Put
from broker.store.interface import StoreError
from compat.cluster.postgres import Postgres, query
from compat.cluster.wire import Wire
from tests.store.driver import EVERY_KEY

pytestmark = pytest.mark.extended


def works(subject):
    shard = subject.open()
    shard.commit(Put(b"k", b"v"))
    return shard.scan(*EVERY_KEY) == [(b"k", b"v")]


def test_a_silent_host_does_not_hide_the_next_one(start, postgres, database):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = postgres.url_of(database, silent.getsockname()[1], postgres.port)
        assert works(start(url=url.replace("postgresql:", "postgres:") + "?connect_timeout=2"))


@pytest.mark.parametrize("password", ["hunter", "hunter/2", "hunter#2", "hunter?2", "a@hunter"])
def test_a_failure_to_connect_is_one_line_without_the_password(start, postgres, password):
    url = postgres.url_of("absent").replace("@", f":{password}@")
    with pytest.raises(StoreError, match=r'percent-encode|"absent" does not exist') as refusal:
        start(url=url)
    assert "hunter" not in str(refusal.value) and "\n" not in str(refusal.value)


def test_the_parameters_that_hosted_services_hand_out_work(start, url):
    parameters = (
        "channel_binding=prefer&connect_timeout=10&keepalives=1&keepalives_idle=30"
        "&keepalives_interval=10&keepalives_count=5&tcp_user_timeout=30000&gssencmode=disable"
        "&client_encoding=utf8&sslsni=1&options=-c%20work_mem%3D8MB&application_name=my%20broker"
    )
    assert works(start(url=f"{url}?{parameters}"))
    assert query(url, "SELECT 1 FROM pg_stat_activity WHERE application_name = 'my broker'")


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ("ssl=true", "rejected SSL upgrade"),
        ("sslrootcert=system", "rejected SSL upgrade"),
        ("sslmode=verify-full&sslrootcert=/absent.pem", "the file that sslrootcert names"),
        ("no_such_thing=1", "no_such_thing"),
    ],
)
def test_a_parameter_that_cannot_be_met_is_named(start, url, parameters, complaint):
    with pytest.raises(StoreError, match=complaint):
        start(url=f"{url}?{parameters}")


def test_tls_is_verified_against_the_systems_authorities(start, tmp_path, monkeypatch):
    trusted, stranger = trustme.CA(), trustme.CA()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    with Postgres() as postgres:
        postgres.serve_tls(trusted.issue_cert("127.0.0.1"))
        url = f"{postgres.url}?sslrootcert=system&keepalives_idle=30"
        stranger.cert_pem.write_to_path(tmp_path / "system.pem")
        with pytest.raises(StoreError, match="certificate verify failed"):
            start(url=url)

        trusted.cert_pem.write_to_path(tmp_path / "system.pem")
        subject = start(url=url)

        assert works(subject) and subject.store.own_address() == "127.0.0.1"
        subject.store.close()


def test_a_role_needs_only_a_schema_of_its_own(start, url, database):
    query(url, f"CREATE ROLE {database} LOGIN")
    as_role = url.replace("triwire@", f"{database}@")
    with pytest.raises(StoreError, match="permission denied for database"):
        start(url=as_role)

    query(url, f"CREATE SCHEMA triwire AUTHORIZATION {database}")

    assert works(start(url=as_role))


def test_behind_a_pooler_a_node_knows_its_own_address(start, postgres, database):
    with closing(Wire(postgres.port, source="127.0.0.2")) as pooler:
        subject = start(url=postgres.url_of(database, pooler.port))
        assert subject.store.own_address() == "127.0.0.1"
        subject.store.close()
