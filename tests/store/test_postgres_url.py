"""How a node reads the URL of its database, and chooses its own address."""

import socket

import pytest

from broker.store.interface import StoreError
from broker.store.postgres.url import parse
from triwire._server.cluster import own_address

URL = "postgresql://ann:secret@db/triwire"


@pytest.mark.parametrize(
    ("given", "passed_on"),
    [
        ("", ""),
        ("?ssl=true", "?sslmode=require"),
        ("?requiressl=1", "?sslmode=require"),
        ("?ssl=true&sslmode=verify-full", "?sslmode=verify-full"),
        ("?gssencmode=prefer&sslmode=&search_path=a%2Cb&", "?search_path=a%2Cb"),
    ],
)
def test_the_driver_gets_only_what_it_understands(given, passed_on):
    assert parse(URL + given).urls == {"db": URL + passed_on}


def test_the_systems_certificates_are_trusted_for_the_named_host_only(tmp_path, monkeypatch):
    (tmp_path / "all.pem").touch()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "all.pem"))

    target = parse(URL + "?sslrootcert=system")

    assert target.files == {"sslrootcert": str(tmp_path / "all.pem")}
    assert target.urls["db"].endswith("&sslmode=verify-full")


def test_timeouts_and_keepalives_are_applied():
    target = parse(URL + "?connect_timeout=9&keepalives=0&keepalives_count=4")

    assert target.connect_seconds == 9
    assert target.socket_options == [
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 0),
        (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 4),
    ]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ("channel_binding=require", "channel_binding .* disable or prefer; .*verify-full"),
        ("gssencmode=require", "gssencmode .* encrypt with sslmode"),
        ("hostaddr=secret", "hostaddr .* as the URL's host"),
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("ssl=secret", "use sslmode"),
        ("connect_timeout=secret", "connect_timeout .* whole number"),
        ("secret", "not a URL"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name_with_the_remedy(given, complaint):
    with pytest.raises(StoreError, match=complaint) as refusal:
        parse(f"{URL}?{given}")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("listening", "towards_database", "own"),
    [
        ("0.0.0.0", "192.0.2.1", "192.0.2.1"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1"),
        ("192.0.2.2", "127.0.0.1", "192.0.2.2"),
        ("0.0.0.0", "127.0.0.1", "192.0.2.3"),
    ],
)
def test_a_pooler_on_the_same_machine_does_not_hide_the_nodes_address(
    monkeypatch, listening, towards_database, own
):
    monkeypatch.setattr(socket, "gethostname", lambda: "192.0.2.3")  # resolved with no look-up
    assert own_address(listening, towards_database) == own
