"""Nothing is lost, doubled or undone by surprise: redrives, previews and conditional writes."""

import pytest

from compat.waiting import eventually
from tests.http.rest import PASSWORD, basic, bodies

Q, DEAD = "/v1/queues/q", "/v1/queues/dead"


def kill(rest, *texts, queue=Q):
    rest.put(queue, dead_message_queue="dead", respect_dmq_eligible=False)
    rest.send(queue, *texts)
    while messages := rest.receive(queue, max=1000):
        rest.ack(queue, messages, outcome="reject")


def test_a_redrive_pushes_nothing_out_of_a_full_queue_that_drops_its_head(alone):
    kill(alone, *"abcde")
    alone.send(alone.put(Q, max_messages=5, overflow="drop-head"), *"123")

    report = alone.post(f"{DEAD}/redrive")

    assert report == {"moved": 2, "skipped": 3, "remaining": 3, "reasons": {"full": 3}}
    assert (alone.drain(Q), alone.drain(DEAD)) == ([*"123ab"], [*"cde"])


def test_a_redrive_heeds_a_limit_in_bytes_too(alone):
    kill(alone, "long one", "b")
    alone.send(alone.put(Q, max_bytes=5, overflow="drop-head"), "live")
    assert alone.post(f"{DEAD}/redrive")["reasons"] == {"full": 1}
    assert alone.drain(Q) == ["live", "b"]


@pytest.mark.parametrize("to", [None, "other"])
def test_a_redriven_message_is_not_dead_until_it_dies_again(alone, to):
    kill(alone, "a")
    work = alone.put(
        f"/v1/queues/{to or 'q'}", dead_message_queue="dead", respect_dmq_eligible=False
    )
    alone.put("/v1/queues/elsewhere")
    (message,) = alone.get(f"{DEAD}/messages")["messages"]
    assert (message["dead"], message["deaths"][0]["deliveries"]) == (True, 1)

    alone.post(f"{DEAD}/redrive", to=to)
    alone.send(work, *["ordinary"] * 20)

    assert not any(each["dead"] for each in alone.get(f"{work}/messages")["messages"])
    assert alone.post(f"{work}/redrive", to="elsewhere")["reasons"] == {"not_dead": 21}
    alone.ack(work, alone.receive(work, max=1), outcome="reject")
    assert alone.post(f"{DEAD}/redrive", to="elsewhere")["moved"] == 1


@pytest.mark.parametrize("ahead", [30, 2500])
def test_a_redrives_limit_counts_what_it_moves_and_the_rest_keep_their_order(alone, ahead):
    ordinary = list(map(str, range(ahead)))
    alone.send(alone.put(DEAD), *ordinary)
    kill(alone, *"abcde")

    report = alone.post(f"{DEAD}/redrive", max=3)

    assert (report["moved"], report["reasons"]) == (3, {"not_dead": ahead})
    assert (alone.drain(Q), alone.drain(DEAD, max=5000)) == ([*"abc"], [*ordinary, *"de"])


@pytest.mark.parametrize(
    ("change", "dropped"),
    [
        ({"max_messages": 10}, 0),
        ({"max_messages": 10, "overflow": "drop-head"}, 1190),
        ({"max_bytes": 100, "overflow": "drop-head"}, 1175),
        ({"max_bytes": 100, "max_messages": 5, "overflow": "drop-head"}, 1195),
        ({"ttl_ms": 0}, 1200),
        ({"ttl_ms": 3_600_000}, 0),
        ({"max_redeliveries": 0}, 3),
    ],
)
def test_a_preview_counts_what_the_change_then_drops(alone, change, dropped):
    alone.send(alone.put(Q), *["four"] * 1200)
    alone.ack(Q, alone.receive(Q, max=3), outcome="retry")

    preview = alone.post(f"{Q}/preview", **change)

    assert (preview["dropped"], preview["exact"], alone.get(Q)["ready"]) == (dropped, True, 1200)
    alone.put(Q, **change)
    eventually(lambda: alone.get(Q)["ready"] == 1200 - dropped)


def test_a_preview_goes_by_the_settings_that_a_policy_leaves_in_force(alone):
    alone.send(alone.put(Q), *"abcde")
    alone.put("/v1/policies/p", pattern="q", definition={"max-length": 2})
    assert alone.post(f"{Q}/preview", overflow="drop-head")["dropped"] == 3


def test_a_policys_preview_says_dead_lettered_only_if_none_would_be_lost(alone):
    alone.send(alone.put(Q, dead_letter_exchange="amq.fanout"), *"abc")
    alone.send(alone.put("/v1/queues/q2"), *"abc")
    for pattern, expected in ("^q$", (3, True)), ("^q", (6, False)):
        preview = alone.post(
            "/v1/policies/p/preview", pattern=pattern, definition={"message-ttl": 0}
        )
        assert (preview["dropped"], preview["dead_lettered"]) == expected


def test_a_preview_warns_of_ineligible_dead_messages_and_of_clients_declarations(alone):
    alone.put(Q, max_messages=5)
    (ineligible,) = alone.post(f"{Q}/preview", dead_message_queue="dead")["warnings"]
    (outdated,) = alone.post(f"{Q}/preview", max_messages=9)["warnings"]
    assert "x-dmq-eligible" in ineligible
    assert "x-max-length" in outdated
    assert "406" in outdated


def test_a_topics_preview_counts_what_retention_then_deletes(alone):
    topic = alone.put("/v1/topics/t", partitions=1)
    for _ in range(5):
        alone.send(topic, *["x" * 1000] * 2)
    change = {"config": {"retention.bytes": 5000}}

    assert alone.post(f"{topic}/preview", retention_hours=1)["dropped"] == 0
    assert not alone.post(f"{topic}/preview", config={"cleanup.policy": "compact"})["exact"]
    assert alone.post(f"{topic}/preview", **change)["dropped"] == 6
    eventually(lambda: alone.post(f"{topic}/preview", retention_hours=1e-6)["dropped"] == 10)
    alone.put(topic, **change)
    eventually(lambda: alone.get(topic)["messages"] == 4)


def test_a_resets_preview_counts_what_is_skipped_and_repeated(alone):
    topic = alone.put("/v1/topics/t", partitions=1)
    group = alone.put(f"{topic}/groups/g")
    alone.send(topic, *"abcde")
    alone.receive(group, max=2, auto_ack=True)
    assert alone.post(f"{group}/reset/preview", to="latest") == {"skipped": 3, "repeated": 0}
    assert alone.post(f"{group}/reset/preview", to="earliest") == {"skipped": 0, "repeated": 2}
    assert alone.get(group)["backlog"] == 3


@pytest.mark.parametrize(
    ("path", "first", "second"),
    [
        ("queues/{}", {"max_messages": 5}, {"subscriptions": ["a"]}),
        ("topics/{}", {"partitions": 4}, {"config": {"segment.ms": 9}}),
        ("topics/{0}/groups/{0}", {"tags": "a"}, {"max_redeliveries": 2}),
        ("users/{}", {"read": ["a"]}, {"describe": ["b"]}),
        ("roles/{}", {"read": ["a"]}, {"write": ["b"]}),
        ("namespaces/{}", {"max_queues": 5}, {"max_topics": 1}),
    ],
)
def test_a_write_is_refused_if_it_would_undo_or_revive(admin, name, path, first, second):
    def given(header, tag):
        return admin.using({header: tag})

    if "groups" in path:
        admin.put(f"/v1/topics/{name}")
    path = "/v1/" + path.format(name)
    made = given("If-None-Match", "*").ask("PUT", path, {}).getheader("ETag")
    assert admin.ask("GET", path).getheader("ETag") == made
    given("If-None-Match", "*").refused(412, "PUT", path, first)

    changed = given("If-Match", f'"other", {made}').ask("PUT", path, first).getheader("ETag")
    assert "changed" in given("If-Match", made).refused(412, "PUT", path, second)["detail"]
    given("If-Match", made).refused(412, "DELETE", path)
    assert admin.ask("GET", path).getheader("ETag") == changed != made

    given("If-Match", changed).delete(path)
    for tag in (changed, "*"):
        assert "deleted" in given("If-Match", tag).refused(412, "PUT", path, second)["detail"]
    admin.refused(404, "GET", path)


def test_traffic_does_not_spoil_a_tag(alone, name):
    tag = alone.ask("PUT", Q, {}).getheader("ETag")
    alone.send(Q, "a", "b")
    alone.receive(Q, max=1)
    alone.using({"If-Match": tag}, namespace=name).put(Q, max_messages=9)


def test_a_condition_tells_nothing_of_what_the_user_may_not_see(admin, user, name):
    admin.put(f"/v1/queues/secret-{name}")
    for queue in (f"secret-{name}", "missing"):
        user.using({"If-Match": "*"}).refused(403, "PUT", f"/v1/queues/{queue}", {})


def test_a_retry_in_a_broadcasting_group_is_answered_as_a_discard(alone):
    group = alone.put(f"{alone.put('/v1/topics/t')}/groups/g", mode="broadcasting")
    alone.receive(group, consumer="c")
    alone.send("/v1/topics/t", "a")
    receipts = [each["receipt"] for each in alone.wait(group, consumer="c")]
    answer = alone.post(f"{group}/ack", receipts=receipts, outcome="retry")
    assert answer == {"stale": [], "discarded": 1}


def test_a_refused_send_names_each_destination_and_the_cause(alone):
    alone.put("/v1/topics/small", subscriptions=["s"], config={"max.message.bytes": 5})
    alone.put("/v1/queues/one", subscriptions=["s"], max_messages=1)
    alone.put("/v1/queues/two", subscriptions=["s"], max_messages=2)
    messages = [{"subject": "s", "body": body} for body in ("tiny", "much too long")]

    problem = alone.refused(429, "POST", "/v1/publish", {"messages": messages})

    found = {each["name"]: each for each in problem["destinations"]}
    counts = {name: (each["kept"], each["refused"]) for name, each in found.items()}
    assert (problem["refused"], counts) == ([1], {"small": (1, 1), "one": (1, 1), "two": (2, 0)})
    assert "max.message.bytes" in found["small"]["reason"]
    assert "queue 'one' refused 1 of 2 message(s): it is full" in problem["detail"]
    assert bodies(alone.get("/v1/queues/two/messages")["messages"]) == ["tiny", "much too long"]


def test_a_refusal_does_not_name_a_destination_that_the_user_may_not_see(admin, user, name):
    admin.put(f"/v1/queues/secret-{name}", subscriptions=[f"{name}/a"], max_messages=0)
    batch = {"messages": [{"subject": f"{name}/a", "body": ""}]}
    problem = user.refused(429, "POST", "/v1/publish", batch)
    assert "secret" not in str(problem)
    assert [(each["name"], each["refused"]) for each in problem["destinations"]] == [(None, 1)]


def test_users_change_their_own_password_by_giving_the_current_one(admin, user, name):
    path, new = f"/v1/users/{name}/password", "Another-456"
    token = user.post("/v1/tokens")["token"]
    for wrong in ("Wrong-123", token):
        problem = user.refused(400, "POST", path, {"current_password": wrong, "password": new})
        assert problem["field"] == "current_password"
    change = {"current_password": PASSWORD, "password": new}
    user.refused(400, "POST", path, change | {"password": "weak"})
    user.refused(403, "POST", "/v1/users/admin/password", change)

    user.post(path, **change)

    user.refused(401, "GET", "/v1/whoami")
    assert user.using(basic(name, new)).get(f"/v1/users/{name}")["read"] == [f"{name}/>"]
