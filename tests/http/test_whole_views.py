"""What REST shows is whole and true: backlogs, pages, routes, and slips in patterns."""

import pytest

from broker.messages import binding_key_slip, pattern_slip, tags_slip
from compat.waiting import eventually
from tests.http.rest import bodies, names

Q = "/v1/queues/q"
COMPACTING = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}


def test_a_backlog_counts_all_that_waits_and_the_delayed_can_be_seen(alone):
    alone.send(alone.put("/v1/queues/short"), "a")
    alone.send(alone.put(Q), *"abcde")
    alone.ack(Q, alone.receive(Q, max=3), outcome="retry", delay_ms=3_600_000)
    alone.receive(Q)
    for body, hours in ("third", 3), ("f" * 20_000, 1), ("second", 2):
        alone.send(Q, body, headers={"x-delay": hours * 3_600_000})

    (view,) = alone.get("/v1/queues", sort="-backlog", limit=1)["items"]
    first = alone.get(f"{Q}/delayed", limit=2)
    last = alone.get(f"{Q}/delayed", after=first["next"])

    counts = [view[field] for field in ("backlog", "ready", "unacked", "delayed", "retrying")]
    assert (view["name"], counts) == ("q", [8, 0, 2, 6, 3])
    assert bodies(first["messages"] + last["messages"]) == ["f" * 20_000, "second", "third"]
    (third,) = last["messages"]
    assert (third["due_at"] - third["arrived_at"], last["next"]) == (3 * 3_600_000, None)
    assert alone.get(f"{Q}/messages")["messages"][0]["due_at"] > third["arrived_at"]


def test_a_page_of_large_messages_says_whether_more_follow(alone):
    alone.put(Q)
    for _ in range(10):
        alone.send(Q, "x" * 500_000)
    first = alone.get(f"{Q}/messages")
    last = alone.get(f"{Q}/messages", offset=first["messages"][-1]["offset"] + 1, priority=0)
    assert (len(first["messages"]), first["more"]) == (9, True)
    assert (len(last["messages"]), last["more"]) == (1, False)


def test_a_compacted_topic_counts_its_records_and_pages_back_over_its_gaps(alone):
    topic = alone.put("/v1/topics/t", partitions=1)
    keys = ["first", *["busy"] * 3000, "a", *["busy"] * 300, "b"]
    alone.post(f"{topic}/messages", messages=[{"key": key, "body": key} for key in keys])
    alone.put(topic, config=COMPACTING)
    eventually(lambda: alone.get(topic)["records"] == 4)

    pages, before = [], 2**62
    for _ in range(2):
        pages.append(alone.get(f"{topic}/messages", before=before, limit=2))
        before = pages[-1]["messages"][0]["offset"]

    assert alone.get(topic)["messages"] == len(keys)
    found = [(bodies(page["messages"]), page["older"]) for page in pages]
    assert found == [(["busy", "b"], True), (["first", "a"], False)]
    assert alone.get(f"{topic}/messages", offset=5)["older"]


def test_paging_back_over_large_messages_misses_none(alone):
    topic = alone.put("/v1/topics/t", partitions=1)
    for _ in range(12):
        alone.send(topic, "x" * 500_000)
    seen, page = [], {"older": True}
    while page["older"]:
        page = alone.get(f"{topic}/messages", before=min(seen, default=99))
        seen = [each["offset"] for each in page["messages"]] + seen
    assert seen == list(range(12))


def test_a_route_gives_each_outcome_and_names_the_exclusion(alone):
    for name, fields in {
        "full": {"max_messages": 0},
        "ring": {"max_messages": 0, "overflow": "drop-head"},
        "roomy": {},
    }.items():
        alone.put(f"/v1/queues/{name}", subscriptions=["a/*"], **fields)
    alone.put("/v1/queues/picky", subscriptions=["a/>", "!a/b"])

    answer = alone.get("/v1/route", subject="a/b")

    outcomes = {each["name"]: each["outcome"] for each in answer["destinations"]}
    assert outcomes == {"full": "refused", "ring": "displaces", "roomy": "kept"}
    assert "max_messages" in answer["destinations"][0]["reason"]
    assert [(each["name"], each["exclusion"]) for each in answer["excluded"]] == [("picky", "!a/b")]
    produced = alone.get("/v1/route", subject="a/b", protocol="kafka")
    assert produced["destinations"][0]["outcome"] == "waits"


def test_a_route_knows_a_topic_that_stays_off_the_mesh(alone):
    alone.put("/v1/topics/a.b", config={"mesh.subject": "none"})
    alone.put(Q, subscriptions=["a/b"])
    answer = alone.get("/v1/route", subject="a/b", protocol="kafka")
    assert [each["name"] for each in answer["destinations"]] == ["a.b"]
    assert [(each["name"], each["cause"]) for each in answer["excluded"]] == [("q", "off_mesh")]
    assert "mesh.subject" in alone.get("/v1/route", subject="a/b")["notes"][0]


def test_a_route_counts_the_destinations_that_it_may_not_name(admin, user, name):
    admin.put(f"/v1/queues/secret-{name}", subscriptions=[f"{name}/a"])
    admin.put(f"/v1/queues/secret-{name}-2", subscriptions=[f"{name}/a", f"!{name}/a"])
    answer = user.get("/v1/route", subject=f"{name}/a")
    assert (answer["destinations"], answer["excluded"], answer["hidden"]) == ([], [], 1)


@pytest.mark.parametrize(
    ("speller", "text", "meant"),
    [
        (pattern_slip, "plant/+/heat", "plant/*/heat"),
        (pattern_slip, "!plant/#", "!plant/>"),
        (pattern_slip, "#", ">"),
        (pattern_slip, "orders.*", "orders/*"),
        (pattern_slip, "orders.*.eu.#", "orders/*/eu/>"),
        (pattern_slip, "orders/> ", "orders/>"),
        (pattern_slip, "a/>/b", "a/*/b"),
        (pattern_slip, "c++/v1.2/ord*/>", None),
        (pattern_slip, "!files/a.txt", None),
        (binding_key_slip, "orders/+/>", "orders.*.#"),
        (binding_key_slip, "orders.*.#", None),
        (binding_key_slip, "a/b", None),
        (tags_slip, "paid, shipped", "paid || shipped"),
        (tags_slip, "paid|shipped", "paid || shipped"),
        (tags_slip, "paid || in transit", None),
    ],
)
def test_a_slip_comes_with_a_spelling_that_has_none(speller, text, meant):
    slip = speller(text)
    assert (slip and slip.meant) == meant
    assert speller(meant or text) is None


def test_a_slip_is_stored_as_before_and_warned_of(alone):
    topic = alone.put("/v1/topics/t", subscriptions=["plant/#"])
    group = alone.put(f"{topic}/groups/g", tags="paid, shipped")
    alone.put(Q, subscriptions=["plant/#"])
    for path, meant in (Q, "plant/>"), (topic, "plant/>"), (group, "paid || shipped"):
        (warning,) = alone.get(path)["warnings"]
        assert f"did you mean {meant!r}" in warning
    (slip,) = alone.get("/v1/spelling", text=["a/>", "a/+"])["slips"]
    assert (slip["text"], slip["meant"]) == ("a/+", "a/*")


def test_dead_queues_are_listed_with_whose_dead_letters_they_take(alone):
    alone.send(alone.put("/v1/queues/dead"), "a", "b")
    alone.put("/v1/exchanges/dlx", type="fanout")
    alone.post("/v1/exchanges/dlx/bindings", name="dead")
    alone.put(Q, dead_letter_exchange="dlx")
    alone.put(f"{alone.put('/v1/topics/t')}/groups/g", dead_message_queue="dead")

    (dead,) = alone.get("/v1/dead-queues")["items"]

    assert (dead["name"], dead["backlog"]) == ("dead", 2)
    assert {(each["name"], each["topic"]) for each in dead["sources"]} == {("q", None), ("g", "t")}
    assert alone.get("/v1/queues/dead")["bindings"] == 1


def test_groups_are_found_by_their_topic(alone):
    alone.put(f"{alone.put('/v1/topics/orders')}/groups/g")
    assert names(alone.get("/v1/groups", search="ORD")) == ["g"]


def test_a_misspelt_config_or_policy_key_is_refused_with_its_spelling_before_it_is_sent(alone):
    config = {"config": {"cleanup.polcy": "compact"}}
    policy = {"pattern": "q", "definition": {"max-lenght": 1}}
    for path, body, meant in (
        ("topics/new", config, "cleanup.policy"),
        ("policies/new", policy, "max-length"),
    ):
        problem = alone.refused(400, "POST", f"/v1/{path}/preview", body)
        assert problem["detail"].endswith(f"; did you mean {meant}?")


def test_a_refusal_is_in_words(alone):
    wrong = alone.refused(400, "PUT", "/v1/topics/t", {"partitions": None})
    several = alone.refused(400, "PUT", "/v1/topics/t", {"partitions": 3, "fifo": "global"})
    assert wrong["detail"] == "partitions: expected an integer, got null"
    assert several["detail"] == "partitions is 3; it must be 1, as fifo is global"
