"""Logins and permissions, as an MQTT client meets them."""

import pytest

from broker.errors import Denied
from broker.shard.quotas import Limits
from protocols.listener import Listener
from tests.mqtt.rig import Rig
from tests.mqtt.wire import PUBACK, PUBCOMP, PUBLISH, PUBREL, SUBACK, Will


@pytest.fixture
def rig():
    rig = Rig()
    rig.root = rig.user("root", admin=True)
    rig.ann = rig.user("ann", read=["shop/open/>"], write=["shop/open/>"])
    return rig


@pytest.mark.parametrize(
    ("login", "codes"),
    [((), (5, 0x87)), (("ann", "wrong"), (4, 0x86)), (("nobody", "x"), (4, 0x86))],
    ids=["none", "wrong password", "unknown user"],
)
def test_a_bad_login_gets_its_versions_code_and_nothing_is_processed(rig, login, codes):
    """3.1.1: MQTT-3.1.4-5, MQTT-3.2.2-5. 5: MQTT-3.1.4-2, MQTT-3.1.4-6."""
    watcher = rig.subscribed("#", login=rig.root)
    for version, code in zip((4, 5), codes, strict=True):
        client = rig.dial(version)
        client.send(client.connect_packet(login=login), client.publish_packet("shop/open/a"))
        assert [answer.reason for answer in client.until_closed()] == [code]
    assert watcher.drain() == []


def test_packets_sent_behind_a_login_are_served_after_it(rig):
    client = rig.dial()
    client.send(client.connect_packet(login=rig.ann), client.subscribe_packet(("shop/open/a", 1)))
    assert client.read().reason == 0
    assert client.expect(SUBACK).reasons == [1]


def test_a_listener_can_let_anonymous_clients_in_as_a_user(rig):
    rig.listener = Listener("mqtt", anonymous_user="ann")
    anonymous = rig()
    assert (anonymous.subscribe("shop/open/a"), anonymous.subscribe("shop/safe")) == (1, 0x87)


def test_a_subscription_is_filtered_live_and_retained_or_refused(rig):
    writer = rig(login=rig.root)
    for topic in ("shop/safe", "shop/open/kept"):
        writer.publish(topic, b"x", retain=True)
    reader = rig.subscribed("#", login=rig.ann)
    for topic in ("shop/safe", "shop/open/live"):
        writer.publish(topic, b"x")
    assert [got.topic for got in reader.drain()] == ["shop/open/kept", "shop/open/live"]
    refused = ["bank/#", "$mesh/bank/>", "$share/g/bank", "$SYS/#", "$queue/jobs"]
    assert [reader.subscribe(text) for text in refused] == [0x87] * 5
    assert rig(version=4, login=rig.ann).subscribe("bank/#") == 0x80


def test_a_forbidden_publish_is_neither_forwarded_nor_retained(rig):
    rig(login=rig.root).publish("bank", b"true", retain=True)
    watcher, new, old = (
        rig.subscribed("bank", login=rig.root),
        rig(login=rig.ann),
        rig(version=4, login=rig.ann),
    )
    assert new.publish("bank", b"forged", retain=True).reason == 0x87
    assert old.publish("bank", b"", retain=True).kind == PUBACK
    new.publish("bank", b"forged", 0)
    watcher.subscribe("bank")
    assert [got.payload for got in watcher.drain()] == [b"true", b"true"]
    assert rig.namespace.shard.discards["denied"] == 3


def test_a_forbidden_will_is_refused_without_displacing_the_client(rig):
    first = rig("c", login=rig.ann)
    assert rig.attempt("c", login=rig.ann, will=Will("bank")).connack.reason == 0x87
    assert first.drain() == []


def test_revoking_reaches_routes_subscriptions_backlogs_and_wills(rig):
    watcher = rig.subscribed("shop/#", login=rig.root)
    away = rig.persistent("away", login=rig.ann)
    away.subscribe("shop/open/a")
    away.leave()
    client = rig.subscribed("shop/open/b", login=rig.ann, will=Will("shop/open/will"))
    assert client.publish("shop/open/a", b"allowed").reason == 0
    rig.clock.advance(1)

    rig.user("ann")

    assert client.publish("shop/open/a", b"revoked").reason == 0x87
    watcher.publish("shop/open/b", b"unseen")
    assert client.drain() == rig.persistent("away", login=rig.ann).drain() == []
    client.vanish()
    assert [got.payload for got in watcher.drain()] == [b"allowed", b"unseen"]


@pytest.mark.parametrize("expiry", [0, 60])
def test_revoking_reaches_the_backlog_of_a_connected_session(rig, expiry):
    reader = rig.subscribed("shop/#", login=rig.ann, receive_maximum=1, session_expiry=expiry)
    writer = rig(login=rig.root)
    for topic in ("shop/open/sent", "shop/open/waiting", "shop/open/kept"):
        writer.publish(topic)

    rig.user("ann", read=["shop/open/kept"])

    assert [got.topic for got in reader.drain()] == ["shop/open/sent", "shop/open/kept"]
    assert rig.namespace.shard.discards["denied"] == 1


@pytest.mark.parametrize("qos", [1, 2])
def test_a_message_in_flight_is_not_sent_again_once_its_right_is_lost(rig, qos):
    reader = rig.persistent("c", login=rig.ann)
    reader.subscribe("shop/#", qos)
    rig(login=rig.root).publish("shop/open/a", qos=qos)
    sent = reader.expect(PUBLISH)
    reader.vanish()

    rig.user("ann")

    reader = rig.persistent("c", login=rig.ann)
    if qos == 2:
        assert reader.expect(PUBREL).id == sent.id
        reader.answer(PUBCOMP, sent.id)
    assert reader.drain() == []
    assert rig.namespace.shard.discards["denied"] == 1


def test_a_deleted_user_is_disconnected(rig):
    client = rig(login=rig.ann)
    rig.node.users.delete(rig.node.users.anonymous, "ann")
    assert [last.reason for last in client.until_closed()] == [0x87]


@pytest.mark.parametrize("clean", [False, True])
def test_another_user_can_neither_take_over_nor_wipe_a_session(rig, clean):
    owner = rig.persistent("c", login=rig.root)
    owner.subscribe("bank")
    assert rig.attempt("c", login=rig.ann, clean=clean).connack.reason == 0x87
    owner.leave()
    rig.restart()
    assert rig.attempt("c", login=rig.ann, clean=clean, version=4).connack.reason == 5
    assert rig.persistent("c", login=rig.root).connack.session_present


def made_while_open():
    """A rig with the session "c", which has missed two messages, and was stored before any user."""
    rig = Rig()
    early = rig.persistent("c")
    early.subscribe("plant/#")
    early.leave()
    rig().publish("plant/safe", b"secret")
    rig().publish("plant/c", b"missed")
    rig.crash()
    return rig


def test_a_session_made_while_open_is_resumed_by_its_device_within_its_rights():
    rig = made_while_open()
    device = rig.persistent("c", login=rig.user("ann", read=["plant/%c"]))
    rig(login=rig.user("root", admin=True)).publish("plant/safe", b"later")

    assert device.connack.session_present
    assert [each.payload for each in device.drain()] == [b"missed"]
    assert rig.namespace.sessions.by_name["c"].owner == "ann"


def test_a_session_made_while_open_is_hidden_from_strangers_and_safe_from_them():
    rig = made_while_open()
    login = rig.user("eve", read=["other/>"])
    eve, sessions = rig.connect("http", "eve"), rig.namespace.sessions
    thief = rig.dial()
    thief.send(thief.connect_packet("c", login=login))

    assert [answer.reason for answer in thief.until_closed()] == [0x87]
    assert sessions.visible(eve) == []
    with pytest.raises(Denied):
        sessions.delete(eve, "c")
    assert sessions.by_name["c"].queue.ready == 2


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_member_of_a_share_gets_only_what_it_may_read_and_the_rest_is_not_lost(rig, qos):
    limited = rig.subscribed("$share/g/shop/#", qos, login=rig.ann)
    trusted = rig.subscribed("$share/g/shop/#", qos, login=rig.root)
    writer = rig(login=rig.root)
    for _ in range(4):
        writer.publish("shop/safe", b"secret", 2)
    assert (limited.drain(), len(trusted.drain())) == ([], 4)


def test_namespaces_have_their_own_sessions_messages_and_quotas(rig):
    rig.node.put_namespace(rig.node.users.anonymous, "team", Limits(max_connections=1))
    bob = rig.user("bob", namespace="team", read=[">"], write=[">"])
    home = rig.subscribed("a", client_id="c", login=rig.root)
    home.publish("kept", b"x", retain=True)
    abroad = rig.subscribed("kept", client_id="c", login=bob)
    abroad.publish("a", b"x")
    assert home.drain() == abroad.drain() == []
    assert rig.attempt(login=bob).connack.reason == 0x97
