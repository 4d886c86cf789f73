"""Users' quotas over REST, and client quotas by REST, the command line and the file."""

import pytest
from click.testing import CliRunner

from compat.launched import Launched
from tests.http.rest import PASSWORD, Rest, basic
from triwire.commands.quotas import quota

CONFIG = f"""
admin_password = "{PASSWORD}"
[queues.q]
[users.ann]
password = "{PASSWORD}"
read = [">"]
write = [">"]
publish_bytes_per_second = 10
[[quotas]]
user = ""
consume_bytes_per_second = 10
[[quotas]]
user = "admin"
consume_bytes_per_second = "1MB"
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Launched(tmp_path_factory.mktemp("quotas"), ["--memory"], CONFIG) as running:
        yield running


def test_a_request_over_a_quota_is_told_when_to_come_back(broker):
    ann, admin = (Rest(broker.http_url, basic(name)) for name in ("ann", "admin"))
    admin.send("/v1/queues/q", "x" * 10_000, "second")
    ann.send("/v1/queues/q", "x" * 10_000)
    assert len(ann.receive("/v1/queues/q", 1)) == 1

    for method, path, body, name in [
        ("POST", "messages", {"messages": [{"body": ""}]}, "publish_bytes_per_second"),
        ("POST", "receive", {}, "consume_bytes_per_second"),
        ("GET", "messages", None, "consume_bytes_per_second"),
    ]:
        refusal = ann.ask(method, f"/v1/queues/q/{path}", body)
        assert refusal.status == 429 and f"{name} of 10" in refusal.value["detail"]
        assert 500 < int(refusal.getheader("Retry-After")) < 1100
    assert admin.get("/v1/queues/q")["ready"] == 2

    ann.refused(403, "PUT", "/v1/quotas", {"user": "ann", "publish_bytes_per_second": None})
    admin.put("/v1/quotas", user="ann", publish_bytes_per_second=None)
    ann.send("/v1/queues/q", "now")


def test_the_command_sets_lists_and_removes_them(broker):
    def run(*arguments):
        login = ["--url", broker.http_url, "--user", "admin", "--password", PASSWORD]
        return CliRunner().invoke(quota, [*arguments, *login]).output

    etl = "set", "--for-user", "", "--client-id", "etl"
    run(*etl, "--publish-bytes-per-second", "2KB", "--request-percentage", "12.5")

    assert ["<default>", "etl", "-", "2,048", "-", "12.5", "-", "-"] in [
        line.split() for line in run("list").splitlines()
    ]
    run(*etl, "--publish-bytes-per-second", "none", "--request-percentage", "none")
    assert "etl" not in run("list")
    assert "a quota is for a user" in run("set", "--request-percentage", "1")
