"""Logging in over HTTP, managing users, and what a user may see and do."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from compat.waiting import eventually
from tests.http.rest import PASSWORD, Rest, basic, bodies, names


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_the_first_user_ends_open_access_for_good(launch):
    rest = Rest(launch("--memory").http_url)
    assert rest.using(basic("anyone")).get("/v1/whoami")["open"]
    rest.refused(409, "POST", "/v1/tokens")
    rest.refused(409, "PUT", "/v1/users/ops:admin", {"password": PASSWORD, "admin": True})
    rest.put("/v1/users/root", password=PASSWORD, admin=True)
    rest.refused(401, "GET", "/v1/queues")
    rest.using(basic("root")).refused(409, "DELETE", "/v1/users/root")
    rest.refused(401, "GET", "/v1/queues")


@pytest.mark.parametrize(
    "authorization",
    [basic("admin", "wrong")["Authorization"], "Basic !", "Bearer é", "Digest x", "", "Basic /w=="],
)
def test_wrong_credentials_get_a_challenge(admin, authorization):
    response = admin.using({"Authorization": authorization}).ask("GET", "/metrics")
    assert response.status == 401
    assert response.getheader("WWW-Authenticate") == 'Basic realm="Triwire"'


def test_the_console_gets_a_challenge_that_opens_no_dialog(guarded):
    response = Rest(guarded.http_url, {"X-Requested-With": "fetch"}).ask("GET", "/v1/whoami")
    assert response.getheader("WWW-Authenticate").startswith("Bearer")


def test_probes_and_the_openapi_document_need_no_login(guarded):
    anonymous = Rest(guarded.http_url)
    assert anonymous.get("/readyz") == {"status": "ok"}
    assert anonymous.get("/v1/openapi.json")["openapi"]


def test_a_token_works_until_it_expires_and_cannot_renew_itself(user, name):
    lasting = user.using(bearer(user.post("/v1/tokens")["token"]))
    assert lasting.get("/v1/whoami")["user"] == name
    lasting.refused(403, "POST", "/v1/tokens")
    lasting.refused(403, "POST", f"/v1/users/{name}/keys")
    brief = user.using(bearer(user.post("/v1/tokens", lifetime_ms=1000)["token"]))
    eventually(lambda: brief.ask("GET", "/v1/whoami").status == 401)
    assert user.refused(400, "POST", "/v1/tokens", {"lifetime_ms": 2**40})["field"] == "lifetime_ms"


def test_a_new_password_ends_the_old_one_and_its_tokens(admin, user, name):
    with_token = user.using(bearer(user.post("/v1/tokens")["token"]))
    admin.put(f"/v1/users/{name}", password="Another-456")
    user.refused(401, "GET", "/v1/whoami")
    with_token.refused(401, "GET", "/v1/whoami")
    view = user.using(basic(name, "Another-456")).get(f"/v1/users/{name}")
    assert (view["read"], view["has_password"], "password" in view) == ([f"{name}/>"], True, False)


def test_a_weak_password_is_refused_with_its_rule(admin, name):
    problem = admin.refused(400, "PUT", f"/v1/users/{name}", {"password": "Ab-1"})
    assert (problem["field"], "8 to 32" in problem["detail"]) == ("password", True)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PUT", "/v1/queues/theirs", {}),
        ("GET", "/v1/queues/theirs", None),
        ("DELETE", "/v1/queues/theirs", None),
        ("GET", "/v1/queues/theirs/messages", None),
        ("GET", "/v1/queues/theirs/consumers", None),
        ("POST", "/v1/queues/theirs/messages", {"messages": [{"body": ""}]}),
        ("POST", "/v1/queues/theirs/receive", {}),
        ("POST", "/v1/queues/theirs/ack", {"receipts": []}),
        ("POST", "/v1/queues/theirs/purge", {}),
        ("POST", "/v1/queues/theirs/redrive", {}),
        ("PUT", "/v1/queues/{name}.q", {"subscriptions": ["theirs/>"]}),
        ("PUT", "/v1/queues/{name}.q", {"dead_message_queue": "theirs"}),
        ("PUT", "/v1/topics/theirs", {}),
        ("DELETE", "/v1/topics/theirs", None),
        ("GET", "/v1/topics/theirs/messages", None),
        ("POST", "/v1/topics/theirs/messages", {"messages": [{"body": ""}]}),
        ("PUT", "/v1/topics/theirs/groups/g", {}),
        ("POST", "/v1/topics/theirs/groups/g/receive", {}),
        ("POST", "/v1/topics/theirs/groups/g/reset", {"to": "latest"}),
        ("POST", "/v1/publish", {"messages": [{"subject": "theirs", "body": ""}]}),
        ("GET", "/v1/tail?pattern=theirs", None),
        ("GET", "/v1/retained?pattern=theirs", None),
        ("DELETE", "/v1/retained?subject=theirs", None),
        ("GET", "/v1/queues?namespace=theirs", None),
        ("GET", "/v1/namespaces/theirs", None),
        ("PUT", "/v1/namespaces/%2F", {}),
        ("PUT", "/v1/users/{name}", {"admin": True}),
        ("GET", "/v1/users/admin", None),
        ("DELETE", "/v1/users/admin", None),
        ("POST", "/v1/users/admin/keys", None),
        ("GET", "/v1/definitions", None),
        ("POST", "/v1/definitions", {}),
        ("GET", "/api/queues/%2F/theirs", None),
    ],
)
def test_a_user_is_denied_what_is_not_theirs(admin, user, name, method, path, body):
    admin.put("/v1/queues/theirs")
    admin.put(f"{admin.put('/v1/topics/theirs')}/groups/g")
    user.refused(403, method, path.format(name=name), body)


def test_listings_show_only_what_the_user_may_see(admin, user, name):
    for owner, prefix in (admin, "secret"), (user, name):
        owner.put(f"/v1/queues/{prefix}.q", subscriptions=[f"{name}/>"])
        owner.put(f"{owner.put(f'/v1/topics/{prefix}.t')}/groups/{prefix}.g")
    for listing, only in {"queues": ".q", "topics": ".t", "groups": ".g", "bindings": ".q"}.items():
        assert names(user.get(f"/v1/{listing}")) == [name + only]
    assert (names(user.get("/v1/users")), names(user.get("/v1/namespaces"))) == ([name], ["/"])
    for path in ("/metrics", "/api/queues", f"/v1/route?subject={name}/a"):
        assert "secret" in str(admin.get(path))
        assert "secret" not in str(user.get(path))


def test_one_forbidden_subject_refuses_the_whole_request(user, name):
    queue = user.put(f"/v1/queues/{name}.q", subscriptions=[">"])
    messages = [{"subject": subject, "body": ""} for subject in (f"{name}/a", "theirs")]
    user.refused(403, "POST", "/v1/publish", {"messages": messages})
    assert user.get(queue)["ready"] == 0


def test_a_subject_derived_from_a_key_needs_write_too(admin, user, name):
    topic = user.put(f"/v1/topics/{name}.cmd", config={"mesh.subject": "topic+key"})
    admin.put(f"/v1/users/{name}", write=[f"{name}/cmd", f"{name}/cmd/mine"])
    user.send(topic, "x", key="mine")
    user.refused(403, "POST", f"{topic}/messages", {"messages": [{"body": "x", "key": "other"}]})


def test_a_reader_uses_an_admins_group_but_cannot_move_or_delete_it(admin, user, name):
    topic = admin.put(f"/v1/topics/{name}.t")
    group = admin.put(f"{topic}/groups/g")
    admin.put(f"/v1/users/{name}", manage=[])
    user.send(topic, "a")
    assert user.drain(group) == ["a"]
    user.refused(403, "POST", f"{group}/reset", {"to": "earliest"})
    user.refused(403, "DELETE", group)


def test_a_receipt_is_no_use_to_another_user(admin, user, name):
    queue = user.put(f"/v1/queues/{name}.q")
    user.send(queue, "a")
    taken = admin.receive(queue)
    assert user.ack(queue, taken) == [taken[0]["receipt"]]


def test_a_tail_is_filtered_and_ends_with_its_user(admin, user, name):
    with user.tail(">") as lines:
        admin.publish("theirs", "hidden")
        admin.publish(f"{name}/a", "shown")
        assert bodies([next(lines)]) == ["shown"]
        admin.delete(f"/v1/users/{name}")
        assert [line["status"] for line in lines] == [401]


def test_revoking_ends_a_long_poll(admin, user, name):
    queue = user.put(f"/v1/queues/{name}.q")
    with ThreadPoolExecutor() as threads:
        poll = threads.submit(user.refused, 403, "POST", f"{queue}/receive", {"wait_ms": 30_000})
        eventually(lambda: admin.get(queue)["consumers"])
        admin.put(f"/v1/users/{name}", read=[])
        admin.send(queue, "a")
        assert "may not read" in poll.result()["detail"]
    assert admin.drain(queue) == ["a"]


def test_a_user_works_in_their_home_namespace(admin, user, name):
    admin.put(f"/v1/namespaces/{name}")
    admin.put(f"/v1/users/{name}", namespace=name)
    user.put(f"/v1/queues/{name}.q")
    assert names(admin.get("/v1/queues", namespace=name)) == [f"{name}.q"]
    user.refused(403, "GET", "/v1/queues", namespace="/")


def test_changes_are_audited_and_secrets_are_not_logged(guarded, user, name):
    user.delete(user.put(f"/v1/queues/{name}.q"))
    secrets = [user.post(f"/v1/users/{name}/keys")["secret_key"], user.post("/v1/tokens")["token"]]
    eventually(lambda: f"token issued name='{name}'" in guarded.log())
    assert f"request='DELETE /v1/queues/{name}.q' by='{name}'" in guarded.log()
    assert not any(secret in guarded.log() for secret in (PASSWORD, *secrets))


def test_every_kind_of_refusal_is_audited(launch):
    broker = launch("--memory", "--testing", "--admin-password", PASSWORD)
    admin, ann = (Rest(broker.http_url, basic(each)) for each in ("admin", "ann"))
    admin.put("/v1/users/ann", password=PASSWORD, write=[">"])
    admin.ok("PUT", "/api/exchanges/%2F/inner", {"internal": True})
    message = {"routing_key": "", "payload": "", "payload_encoding": "string", "properties": {}}

    ann.ask("POST", "/v1/users/admin/password", {"current_password": "a", "password": "b"})
    ann.ask("GET", "/v1/testing/faults")
    ann.ask("GET", "/v1/queues", namespace="theirs")
    ann.ask("GET", "/api/users")
    ann.ask("POST", "/api/exchanges/%2F/inner/publish", message)
    ann.ask("PUT", "/api/queues/%2F/amq.mine", {})
    ann.using({"Origin": "http://other.test"}).ask("GET", "/v1/queues")

    def denials():
        line = r"denied name='(.*?)'.* resource='(.*?)'.* host='127.0.0.1'"
        return re.findall(line, broker.log())

    eventually(lambda: ("", "http://other.test") in denials())
    resources = ["admin", "", "theirs", "administrator", "inner", "amq.mine"]
    assert denials()[:-1] == [("ann", each) for each in resources]
