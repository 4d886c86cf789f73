"""Topics and shared groups over REST."""

from datetime import UTC, datetime

import pytest

from compat.waiting import eventually
from tests.http.rest import bodies, names


@pytest.fixture
def topic(rest, name):
    return rest.put(f"/v1/topics/{name}", partitions=1)


def iso(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()


def send_apart(rest, topic, *texts):
    """Send each message in a millisecond of its own, and return their times."""
    times = []
    for text in texts:
        rest.send(topic, text)
        times.append(rest.get(f"{topic}/messages", offset=-1)["messages"][0]["arrived_at"])
        eventually(lambda: rest.get("/v1/overview")["time"] > times[-1])
    return times


def test_a_topic_has_the_nodes_defaults_until_told_otherwise(rest, name):
    topic = rest.put(f"/v1/topics/{name}.a")
    view = rest.get(topic)
    assert (view["partitions"], view["fifo"], view["retention_hours"]) == (3, "partition", 168)
    assert view["subscriptions"] == [f"{name}/a"]
    rest.put(topic, partitions=4, retention_hours=72, config={"cleanup.policy": "compact"})
    view = rest.get(topic)
    assert (len(view["offsets"]), view["retention_hours"]) == (4, 72)
    assert view["config"]["cleanup.policy"] == "compact"
    assert rest.ok("PUT", topic, {"retention_hours": None})["retention_hours"] == 168


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"partitions": 1}, "partitions"),
        ({"fifo": "global"}, "partitions"),
        ({"retention_hours": 0}, "retention_hours"),
        ({"subscriptions": ["a,b"]}, "subscriptions"),
        ({"config": {"colour": "red"}}, "config"),
    ],
)
def test_a_wrong_change_names_its_field(rest, name, fields, field):
    assert rest.refused(400, "PUT", rest.put(f"/v1/topics/{name}"), fields)["field"] == field


def test_a_receive_holds_one_partition_in_order(rest, topic):
    group = rest.put(f"{rest.put(topic, partitions=3)}/groups/g")
    rest.send(topic, *map(str, range(9)))
    answers = [rest.receive(group) for _ in range(3)]
    assert sorted({m["partition"] for m in answer}.pop() for answer in answers) == [0, 1, 2]
    assert all([m["offset"] for m in answer] == [0, 1, 2] for answer in answers)


def test_a_key_keeps_to_one_partition(rest, topic):
    places = rest.send(rest.put(topic, partitions=8), "a", "b", "c", key="k")["messages"]
    assert places == [{"partition": places[0]["partition"], "offset": n} for n in range(3)]


def test_a_keyless_message_refuses_the_whole_request_to_a_compacted_topic(rest, topic):
    rest.put(topic, config={"cleanup.policy": "compact"})
    batch = {"messages": [{"body": "a", "key": "k"}, {"body": "b"}]}
    assert rest.refused(400, "POST", f"{topic}/messages", batch)["field"] == "messages[1]"
    assert rest.get(topic)["messages"] == 0


def test_a_topic_captures_its_subscriptions(rest, topic, name):
    group = rest.put(f"{rest.put(topic, subscriptions=[f'{name}/*'])}/groups/g")
    rest.publish(f"{name}/a", "x")
    (message,) = rest.receive(group)
    assert (message["key"], message["headers"]) == (f"{name}/a", {"x-subject": f"{name}/a"})


def test_what_is_sent_to_a_topic_reaches_the_mesh(rest, topic, name):
    queue = rest.put(f"/v1/queues/{name}", subscriptions=[name])
    rest.send(topic, "x")
    assert bodies(rest.wait(queue)) == ["x"]


def test_each_group_gets_everything_from_its_start_and_counts_its_backlog(rest, topic):
    rest.send(topic, "old")
    early, late = rest.put(f"{topic}/groups/early"), rest.put(f"{topic}/groups/l", start="latest")
    rest.send(topic, "new")
    held = rest.receive(early, max=1, consumer="one")
    assert bodies(held + rest.receive(early, consumer="two", auto_ack=True)) == ["old", "new"]
    assert rest.get(early)["backlog"] == 1
    assert rest.get(early)["offsets"] == [{"partition": 0, "offset": 0, "end": 2, "backlog": 1}]
    assert names(rest.get(f"{early}/consumers")) == ["one", "two"]
    assert rest.drain(late) == ["new"]


def test_global_fifo_leases_to_one_consumer_and_refuses_an_ack_that_skips(rest, name):
    topic = rest.put(f"/v1/topics/{name}", fifo="global")
    group = rest.put(f"{topic}/groups/g")
    rest.send(topic, "a", "b", "c")
    first, second = rest.receive(group, max=2, consumer="one")
    assert rest.receive(group, consumer="two") == []
    rest.refused(409, "POST", f"{group}/ack", {"receipts": [second["receipt"]]})
    rest.ack(group, [first, second])
    assert rest.drain(group, consumer="two") == ["c"]
    assert rest.refused(400, "PUT", f"{group}2", {"mode": "broadcasting"})["field"] == "mode"


def test_broadcasting_gives_each_consumer_everything_from_its_first_receive(rest, topic):
    group = rest.put(f"{topic}/groups/g", mode="broadcasting")
    rest.receive(group, consumer="one")
    rest.send(topic, "a")
    rest.receive(group, consumer="two")
    rest.send(topic, "b")
    assert rest.drain(group, consumer="one") == ["a", "b"]
    taken = rest.receive(group, consumer="two")
    rest.ack(group, taken, outcome="retry")
    assert (bodies(taken), rest.drain(group, consumer="two")) == (["b"], [])
    assert rest.get(group)["backlog"] is None
    assert rest.refused(400, "POST", f"{group}/receive")["field"] == "consumer"


def test_tags_filter_a_group(rest, topic):
    group = rest.put(f"{topic}/groups/g", tags="paid || shipped")
    for tags in ("new", "new,paid", "shipped"):
        rest.send(topic, tags, headers={"x-tags": tags})
    assert rest.drain(group) == ["new,paid", "shipped"]
    assert rest.get(group)["backlog"] == 0


def test_a_groups_dead_messages_are_redriven_to_that_group_alone(rest, topic, name):
    group = rest.put(f"{topic}/groups/g", dead_message_queue=name, respect_dmq_eligible=False)
    other = rest.put(f"{topic}/groups/other")
    rest.send(topic, "a")
    rest.ack(group, rest.receive(group), outcome="reject")
    assert rest.post(f"/v1/queues/{name}/redrive")["moved"] == 1
    assert (rest.drain(group), rest.drain(other)) == (["a"], ["a"])


def test_a_reset_moves_one_group_to_an_edge_an_offset_or_a_time(rest, topic):
    group, other = rest.put(f"{topic}/groups/g"), rest.put(f"{topic}/groups/other")
    times = send_apart(rest, topic, "a", "b", "c")
    replays = [
        ("latest", ""),
        ("earliest", "abc"),
        ({"0": 2}, "c"),
        (iso(times[1]), "bc"),
        ("2999-01-01T00:00:00Z", ""),
    ]
    for to, expected in replays:
        assert rest.post(f"{group}/reset", to=to)["backlog"] == len(expected)
        assert rest.drain(group) == list(expected)
    assert rest.get(other)["backlog"] == 3


@pytest.mark.parametrize("to", ["yesterday", {"7": 0}, {}, 5])
def test_a_wrong_reset_names_its_field(rest, topic, to):
    group = rest.put(f"{topic}/groups/g")
    assert rest.refused(400, "POST", f"{group}/reset", {"to": to})["field"] == "to"


def test_a_topic_is_browsed_by_offset_and_by_time(rest, topic):
    times = send_apart(rest, topic, "a", "b", "c")
    page = rest.get(f"{topic}/messages", offset=1, limit=1)
    assert (bodies(page["messages"]), page["next_offset"]) == (["b"], 2)
    assert bodies(rest.get(f"{topic}/messages", offset=-9)["messages"]) == ["a", "b", "c"]
    assert bodies(rest.get(f"{topic}/messages", time=iso(times[2]))["messages"]) == ["c"]
    rest.refused(404, "GET", f"{topic}/messages", partition=1)


def test_deleting_a_topic_deletes_its_groups(alone):
    topic = alone.put("/v1/topics/t")
    alone.put(f"{topic}/groups/kept")
    alone.delete(alone.put(f"{topic}/groups/gone"))
    assert names(alone.get(f"{topic}/groups")) == ["kept"]
    alone.delete(topic)
    assert names(alone.get("/v1/groups")) == names(alone.get("/v1/topics")) == []
