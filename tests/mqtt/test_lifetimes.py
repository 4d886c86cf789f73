"""Keep-alive, expiry, wills and what survives a restart, on a fake clock."""

import pytest

from tests.mqtt.rig import Rig
from tests.mqtt.wire import DISCONNECT, FOREVER, NO_LOCAL, PINGRESP, Will

SESSION_KINDS = ("session", "will", "share", "cursor")
both_endings = pytest.mark.parametrize("ending", [Rig.restart, Rig.crash])


def delayed(seconds, **options):
    return Will("last", qos=1, properties={"will_delay": seconds}, **options)


def test_a_client_that_pings_at_the_maximum_keep_alive_stays_until_it_stops():
    rig = Rig(mqtt_max_keepalive=10)
    client = rig(keep_alive=10)
    assert "server_keep_alive" not in client.connack.properties
    for _ in range(5):
        rig.clock.advance(10_000)
        assert client.ping().kind == PINGRESP
    rig.clock.advance(14_999)
    assert not client.socket.closed
    rig.clock.advance(1)
    assert [(last.kind, last.reason) for last in client.until_closed()] == [(DISCONNECT, 0x8D)]


@pytest.mark.parametrize("asked", [0, 11])
def test_a_longer_keep_alive_is_lowered_to_the_maximum(asked):
    """5: MQTT-3.2.2-21, MQTT-3.1.2-21."""
    assert (
        Rig(mqtt_max_keepalive=10)(keep_alive=asked).connack.properties["server_keep_alive"] == 10
    )


def test_a_socket_that_never_connects_is_closed():
    rig = Rig(login_timeout_ms=500)
    client = rig.dial()
    rig.clock.advance(500)
    assert client.until_closed() == []


@pytest.mark.parametrize(("away_ms", "present"), [(59_999, 1), (60_000, 0)])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_session_expires_on_time(away_ms, present, restarts):
    rig = Rig()
    rig.persistent("c", session_expiry=60).leave()
    rig.clock.advance(30_000)
    if restarts:
        rig.restart()
    rig.clock.advance(away_ms - 30_000)
    assert rig.persistent("c").connack.session_present == present


def test_the_longest_expiry_is_a_setting_that_clients_are_told():
    rig = Rig(mqtt_max_session_expiry_ms=5000)
    new, old = rig.persistent("new", session_expiry=FOREVER), rig.persistent("old", version=4)
    assert new.connack.properties["session_expiry"] == 5
    new.leave()
    old.leave()
    rig.clock.advance(5000)
    assert rig.namespace.sessions.by_name == {}


def test_an_ended_session_leaves_nothing_behind():
    rig = Rig()
    client = rig.persistent("c", session_expiry=1, will=delayed(5))
    client.subscribe("a", 2)
    client.subscribe("$share/g/a", 1)
    client.send(client.publish_packet("a", b"x", 2))
    client.vanish()
    assert rig.stored_keys(*SESSION_KINDS)
    rig.clock.advance(2000)
    assert rig.stored_keys(*SESSION_KINDS) == []
    assert (rig.namespace.queues.by_id, rig.namespace.router.mesh.match("a", "mqtt")) == ({}, [])


def test_nothing_is_kept_for_a_clean_session_that_has_gone():
    rig = Rig(4)
    rig.subscribed("a").vanish()
    writer = rig()
    for _ in range(100):
        writer.publish("a", b"x" * 1000)
    assert (len(rig.namespace.queues.by_id), rig.node.memory.ready_bytes) == (1, 0)
    assert rig.stored_keys(*SESSION_KINDS) == []


@pytest.mark.parametrize("ending", ["hangs up", "is taken over"])
@pytest.mark.parametrize(
    ("farewell", "heard"),
    [(b"\xe0\x00", [b"bye"]), (b"\xff\x00", [b"bye", b"gone"])],
    ids=["DISCONNECT", "violation"],
)
def test_a_client_is_heard_out_that_leaves_before_its_answers(ending, farewell, heard):
    rig = Rig()
    watcher, client = rig.subscribed("last"), rig.persistent("c", will=Will("last"))
    requests = [client.subscribe_packet((f"a/{number}", 1)) for number in range(5)]
    bye, late = client.publish_packet("last", b"bye"), client.publish_packet("last", b"late")

    rig.stepping = True
    client.send(*requests, bye, farewell, late)
    if ending == "hangs up":
        client.drop()
    else:
        heir = rig.dial()
        heir.send(heir.connect_packet("c", clean=False, session_expiry=60))
    rig.stepping = False

    assert [got.payload for got in watcher.drain()] == heard
    assert len(rig.namespace.sessions.by_name["c"].subscriptions.by_text) == 5


def test_a_late_close_of_the_old_socket_leaves_the_new_session_alone():
    rig = Rig()
    old = rig("c")
    old.socket.close = lambda: None  # its socket lingers
    new = rig.subscribed("a", client_id="c")
    old.socket.protocol.connection_lost(None)
    rig().publish("a", b"kept")
    assert new.receive().payload == b"kept"


@both_endings
def test_a_message_published_after_a_restart_waits_for_its_subscriber(ending):
    rig = Rig()
    client = rig.persistent("c")
    client.subscribe("a/+", 2 | NO_LOCAL, subscription_id=7)
    client.subscribe("$share/g/b")
    client.subscribe("gone")
    client.unsubscribe("gone")
    ending(rig)
    for topic in ("a/1", "gone", "b"):
        rig().publish(topic, b"x", 2)
    client = rig.persistent("c")
    client.publish("a/2", b"own")
    assert sorted((got.topic, got.qos, got.properties) for got in client.drain()) == [
        ("a/1", 2, {"subscription_id": [7]}),
        ("b", 1, {}),
    ]


@both_endings
def test_a_share_of_passing_members_does_not_outlive_them(ending):
    rig = Rig()
    rig.subscribed("$share/g/a")
    ending(rig)
    assert (rig.namespace.sessions.shares.by_text, rig.stored_keys("share")) == ({}, [])


def test_qos_0_is_not_queued_for_a_session_that_is_away():
    rig = Rig()
    client = rig.persistent("c")
    client.subscribe("a")
    client.leave()
    rig().publish("a", b"passing", 0)
    assert rig.persistent("c").drain() == []


def test_a_will_waits_out_its_delay_across_a_restart():
    rig = Rig()
    rig.persistent("c", will=delayed(10)).vanish()
    rig.clock.advance(4000)
    rig.restart()
    watcher = rig.subscribed("last")
    rig.clock.advance(5999)
    assert watcher.drain() == []
    rig.clock.advance(1)
    assert watcher.receive().payload == b"gone"


@both_endings
@pytest.mark.parametrize("expiry", [0, 60])
def test_the_end_of_the_broker_publishes_each_will_once(ending, expiry):
    rig = Rig()
    rig.queue("wills", ["last"])
    rig(session_expiry=expiry, will=delayed(0, retain=True))
    rig(will=Will("last", b"withdrawn", 1)).leave()
    ending(rig)
    ending(rig)
    assert rig.drain("wills") == ["gone"]
    assert rig.subscribed("last").receive().retain


def test_a_will_is_stored_before_a_session_without_expiry_is_welcomed():
    rig = Rig()
    rig.queue("wills", ["last"])
    rig.stepping = True
    client = rig.dial()

    client.send(client.connect_packet(will=delayed(0)))
    while not client.socket.unread:
        rig.turn()
    rig.crash()

    assert rig.drain("wills") == ["gone"]


def test_a_will_that_is_refused_is_logged(caplog):
    rig = Rig()
    rig.queue("wills", ["last"], max_messages=1, overflow="reject-publish")
    rig.broadcast("last", "in the way")

    rig(will=delayed(0)).vanish()

    assert "the will on 'last' was not kept everywhere: a destination is full" in caplog.text


def test_a_wills_expiry_counts_from_its_publication():
    rig = Rig()
    watcher = rig.subscribed("last")
    client = rig(will=Will("last", properties={"message_expiry": 5}))
    rig.clock.advance(60_000)
    client.vanish()
    assert watcher.receive().properties == {"message_expiry": 5}


def test_clients_are_told_of_a_shutdown():
    rig = Rig()
    client = rig()
    rig.restart()
    assert [(last.kind, last.reason) for last in client.until_closed()] == [(DISCONNECT, 0x8B)]


def test_an_operator_can_delete_a_connected_session():
    rig = Rig()
    client = rig.persistent("c")
    rig.namespace.sessions.delete(rig.client, "c")
    assert [last.reason for last in client.until_closed()] == [0x98]
    assert rig.namespace.sessions.visible(rig.client) == []
