"""Users, namespaces, queues, topics and groups declared in the config file."""

import json
from base64 import b64encode
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from compat.toolchains import CHECKOUT
from triwire._server.config import Config
from triwire._server.keys import SetupError
from triwire._server.lifecycle import dry_run

ADMIN = ("admin", "Admin-pass-1")
FIRST_ADMIN = {"TRIWIRE_ADMIN_PASSWORD": ADMIN[1]}
DECLARED = """
[queues.shipping]
subscriptions = ["shop/*/order"]
max_bytes = "10 MiB"
redelivery_delay_ms = "5s"

[topics."shop.all"]
partitions = 2
retention_hours = "3d"
subscriptions = ["shop/>"]

[topics."shop.all".groups.audit]
max_redeliveries = 4
"""


def call(server, method, path, body=None, login=ADMIN):
    """The status and the JSON answer."""
    headers = {
        "Authorization": "Basic " + b64encode(":".join(login).encode()).decode(),
        "Content-Type": "application/json",
    }
    data = None if body is None else json.dumps(body).encode()
    try:
        answer = urlopen(Request(f"{server.http_url}/v1/{path}", data, headers, method=method))
    except HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, json.loads(answer.read() or "null")


def fields(server, path, *names):
    status, found = call(server, "GET", path)
    assert status == 200, found
    return [found[name] for name in names]


def test_declared_things_get_messages_and_follow_the_file_across_a_restart(launch):
    server = launch(config=DECLARED, env=FIRST_ADMIN)
    call(server, "POST", "publish", {"messages": [{"subject": "shop/oslo/order", "body": "mug"}]})

    server.config_file.write_text(DECLARED.replace('"5s"', '"1m"'))
    server.restart()

    queue = fields(server, "queues/shipping", "ready", "max_bytes", "redelivery_delay_ms")
    assert queue == [1, 10 * 1024 * 1024, 60_000]
    assert fields(server, "topics/shop.all", "retention_hours") == [72]
    assert fields(server, "topics/shop.all/groups/audit", "backlog", "max_redeliveries") == [1, 4]


def test_the_first_admin_is_made_once_and_keeps_a_changed_password(launch):
    server = launch(env=FIRST_ADMIN)
    call(server, "PUT", "users/admin", {"password": "Changed-pass-2"})

    server.restart()

    assert call(server, "GET", "queues")[0] == 401
    assert call(server, "GET", "queues", login=("admin", "Changed-pass-2"))[0] == 200
    assert ADMIN[1] not in server.log()


def test_a_right_taken_out_of_the_file_is_taken_from_the_user(launch, tmp_path):
    (tmp_path / "secret").write_bytes(b"Secret-123\r\n")
    user = f'[users.alice]\npassword_file = "{tmp_path / "secret"}"\n'
    server = launch(config=user + 'manage = ["q"]')
    alice = ("alice", "Secret-123")
    assert call(server, "PUT", "queues/q", {}, alice)[0] < 300

    server.config_file.write_text(user)
    server.restart()

    assert call(server, "PUT", "queues/q", {}, alice)[0] == 403


def test_the_managed_service_profile_holds_a_tenant_to_its_quotas(launch):
    profile = CHECKOUT / "examples" / "managed_service" / "triwire.toml"
    server = launch("--config", profile, env=FIRST_ADMIN)
    call(server, "PUT", "users/acme", {"password": "Tenant-pass-1"})

    def made(path, tries):
        tenant = ("acme", "Tenant-pass-1")
        return sum(call(server, "PUT", f"{path}{n}", {}, tenant)[0] < 300 for n in range(tries))

    # The file has declared one of each.
    assert made("queues/q", 31) == made("topics/t", 31) == 29
    assert made("topics/orders/groups/g", 4) == 2
    assert fields(server, "topics/t0?namespace=acme", "retention_hours") == [72]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[queues.q]\nmax_redelivery = 1", r"\[queues.q\]: .* did you mean 'max_redeliveries'"),
        ("[topics.a.b]\npartitions = 1", "A name with dots in it goes in quotes"),
        ('[topics."a.b"]\npartitions = "many"', r'\[topics."a.b"\]: .*partitions'),
        ('[users.u]\npassword = "short"', r"\[users.u\]: .*8"),
        ('[users.u]\nnamespace = "nowhere"', "there is no namespace 'nowhere'"),
        ('[listeners.mqtt]\nanonymous_user = "u"', "there is no user 'u'"),
        ('[listeners.mqtt]\nallowed_cidrs = ["near"]', "allowed_cidrs: 'near'"),
    ],
)
async def test_a_wrong_declaration_says_where(tmp_path, text, said):
    (tmp_path / "triwire.toml").write_text(text)

    with pytest.raises(SetupError, match=said):
        await dry_run(Config({}, {}, tmp_path / "triwire.toml"))
