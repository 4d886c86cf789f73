"""Roles, ACLs and the rules of users, managed by REST, the command line and the file."""

import re

import pytest

from compat.toolchains import CHECKOUT
from tests.http.rest import PASSWORD, Rest, basic, names
from tests.http.test_commands import Shell
from triwire._server.config import Config
from triwire._server.keys import SetupError
from triwire._server.lifecycle import dry_run

RULES = {
    "read": ["b/>", "a/%u", "b/>"],
    "describe": [">"],
    "permissions": {"configure": "", "write": r"^amq\.default$", "read": "(?i)x"},
    "topic_permissions": [{"exchange": "amq.topic", "write": "^{username}", "read": ""}],
}


@pytest.fixture
def shell(admin):
    return Shell(url=admin.url, user="admin", password=PASSWORD)


@pytest.mark.parametrize("kind", ["users", "roles"])
def test_every_field_reads_back_as_it_was_written(admin, name, kind):
    admin.put(f"/v1/namespaces/{name}")
    admin.put(f"/v1/roles/{name}-base")
    more = {"roles": [f"{name}-base"], "tags": ["own"], "consume_bytes_per_second": 5}
    fields = RULES | more | {"namespaces": {name: RULES}}

    path = admin.put(f"/v1/{kind}/{name}", **fields)
    admin.put(path, write=["orders/#"])

    view = admin.get(path)
    assert {field: view[field] for field in fields} == fields
    (warning,) = view["warnings"]
    assert re.fullmatch(r"write\[0\]: 'orders/#': .*; did you mean 'orders/>'\?", warning)
    misspelt = admin.refused(400, "PUT", path, {"namespaces": {name: {"raed": []}}})
    assert "raed" in misspelt["detail"]
    admin.delete(f"/v1/roles/{name}-base")
    assert admin.get(path)["roles"] == []


def test_a_user_learns_what_they_may_do_and_sees_only_their_own_roles(admin, name):
    for role in (name, f"{name}-other"):
        admin.put(f"/v1/roles/{role}", read=["shop/>"])
    admin.put(f"/v1/users/{name}", password=PASSWORD, roles=[name])
    acl = {"principal": f"Role:{name}", "operation": "delete", "resource_type": "topic"}
    admin.post("/v1/acls", **acl, name="shop.old")
    user = admin.using(basic(name))

    who, held = user.get("/v1/whoami"), user.get("/v1/rights", kind="topic", name="shop.old")

    assert (who["roles"], who["namespaces"], who["may"]) == ([name], ["/"], ["read"])
    assert held["rights"] == ["read", "delete", "describe", "describe_configs"]
    assert names(user.get("/v1/roles")) == [name]
    user.refused(403, "GET", f"/v1/roles/{name}-other")
    user.refused(403, "PUT", f"/v1/roles/{name}", {"admin": True})
    user.refused(403, "GET", "/v1/acls")
    user.refused(403, "POST", "/v1/acls", acl | {"name": "*"})


def test_an_acls_host_is_the_requests(admin, user, name):
    topic = admin.put(f"/v1/topics/{name}.t", partitions=1)
    denial = {
        "principal": f"User:{name}",
        "permission": "deny",
        "resource_type": "topic",
        "name": "*",
    }
    admin.post("/v1/acls", **denial, operation="write", host="10.0.0.1")
    here = admin.post("/v1/acls", **denial, operation="read", host="127.0.0.1")

    user.send(topic, "sent")
    user.refused(403, "GET", f"{topic}/messages")

    admin.delete(f"/v1/acls/{here['id']}")
    assert len(user.get(f"{topic}/messages")["messages"]) == 1
    admin.refused(404, "DELETE", f"/v1/acls/{here['id']}")


def test_the_command_line_manages_roles_acls_and_other_namespaces(shell, name):
    shell(f"namespace set {name}")
    made = shell.run(f"role set {name} --read a/# --publish-bytes-per-second 1MiB --tag monitoring")
    shell(f"user set {name} --role {name} --in {name} --describe > --permissions", "^a", "", ".*")
    added = shell.json(f"acl add User:{name} Read TOPIC shop. --prefixed --deny")

    assert "did you mean 'a/>'?" in made.stderr
    assert shell.json(f"role show {name}")["publish_bytes_per_second"] == 2**20
    assert shell.json(f"user show {name}")["namespaces"] == {
        name: {"describe": [">"], "permissions": {"configure": "^a", "write": "", "read": ".*"}}
    }
    row = f"{added['id']} User:{name} deny read topic shop. prefixed *"
    assert shell.rows(f"acl list --search {name}")[1:] == [row.split()]
    shell(f"acl delete {added['id']}")
    left = shell.json(f"user set {name} --leave {name} --role none")
    shell(f"role delete {name}")
    assert (left["namespaces"], left["roles"], shell.json(f"acl list --search {name}")) == (
        {},
        [],
        [],
    )


def test_the_manuals_file_is_applied_and_admin_password_is_the_way_back_in(launch, tmp_path):
    page = (CHECKOUT / "docs" / "security.md").read_text()
    (tmp_path / "shop.password").write_text(PASSWORD)
    example = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    config = example.replace("shop.password", str(tmp_path / "shop.password"))
    server = launch(config=config)
    shop = Rest(server.http_url, basic("shop"))
    assert {"read", "describe"} <= set(shop.get("/v1/whoami")["may"])
    server.config_file.write_text("")

    server.restart("--admin-user=shop", f"--admin-password={PASSWORD}")

    assert names(shop.get("/v1/roles")) == ["device"]
    assert names(shop.get("/v1/acls")) == ["checkout"]


ACL = '[[acls]]\nprincipal = "User:a"\nresource_type = "topic"\nname = "t"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[roles.r]\npassword = "x"', r"\[roles.r\]: unknown key 'password'"),
        ('[roles.a]\nroles = ["b"]\n[roles.b]\nroles = ["c"]', r"\[roles.b\]: roles\[0\]"),
        ('[users.u.permissions]\nread = "("', r"\[users.u\]: permissions.read"),
        (f'{ACL}operation = "READ"\n{ACL}operation = "eat"', r"\[acls.2\]: .*'eat'"),
        (f'{ACL}operation = "read"\nhost = "db.local"', r"\[acls.1\]: the host 'db.local'"),
        ('[acls.first]\nname = "t"', r"begin each of acls with a line \[\[acls\]\]"),
        ('[users."ops:admin"]\nadmin = true', "the first admin cannot be 'ops:admin'"),
    ],
)
async def test_a_wrong_rule_in_the_file_says_where(tmp_path, text, said):
    (tmp_path / "triwire.toml").write_text(text)

    with pytest.raises(SetupError, match=said):
        await dry_run(Config({}, {}, tmp_path / "triwire.toml"))
