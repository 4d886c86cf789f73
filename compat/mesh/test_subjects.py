"""How subjects are spelt on each protocol, and which patterns match them."""

import pytest
from pika.exceptions import UnroutableError

from compat.mesh.clients import END, Amqp, Mqtt, Note, until_end

pytestmark = pytest.mark.own

SUBJECTS = ["a", "a/b", "a/b/c", "a/", "a/order", "a/ord", "a/word", "a/*x", "a/>/c", "b/b"]
MATCHES = {
    "a star is one level": (["*/b"], ["a/b", "b/b"]),
    "a star matches an empty level": (["a/*", "!a/ord*", "!a/word", "!a/*x"], ["a/b", "a/"]),
    "a prefix": (["a/ord*"], ["a/order", "a/ord"]),
    "a last arrow is one or more levels": (["a/>"], SUBJECTS[1:-1]),
    "elsewhere both are plain": (["a/*x", "a/>/c"], ["a/*x", "a/>/c"]),
    "an exclusion covers every pattern": (["a/b/>", "*/b", "!a/>"], ["b/b"]),
    "overlapping patterns give one copy": (["a/b", "*/b", "a/b*"], ["a/b", "b/b"]),
}


def publish_subjects(publisher, name, subjects):
    """Each message has its subject, less the test's name, for a body."""
    for subject in subjects:
        publisher.publish(f"{name}/{subject}", Note(subject.encode()))
    publisher.publish(f"{name}/end", Note(END))


@pytest.mark.parametrize("rule", MATCHES)
def test_patterns_mean_the_same_on_every_protocol(reader, mqtt, name, rule):
    patterns, expected = MATCHES[rule]
    scoped = [f"!{name}/{p[1:]}" if p.startswith("!") else f"{name}/{p}" for p in patterns]
    inbox = reader.watch(*scoped, f"{name}/end")

    publish_subjects(mqtt, name, SUBJECTS)

    assert until_end(inbox) == [subject.encode() for subject in expected]


def test_a_first_level_wildcard_skips_dollar_subjects(reader, amqp, name):
    inbox = reader.watch(f"*/{name}", f"$named/{name}")

    for first, body in [("$other", b"skipped"), ("$named", b"named"), ("plain", END)]:
        amqp.publish(f"{first}/{name}", Note(body), exchange="amq.mesh")

    assert until_end(inbox) == [b"named"]


def test_native_wildcards_match_their_parent_level_too(publisher, connect, name):
    amqp = connect(Amqp)
    inboxes = [
        connect(Mqtt).subscribe(f"{name}/a/#", f"{name}/+/b", f"{name}/end"),
        amqp.read(amqp.bind("amq.topic", f"{name}.a.#", f"{name}.*.b", f"{name}.end")),
    ]

    publish_subjects(publisher, name, ["a", "b", "b/b"])

    assert [until_end(inbox) for inbox in inboxes] == [[b"a", b"b/b"]] * 2


def test_dots_and_slashes_swap_places(mqtt, amqp, connect, name):
    by_key = amqp.read(amqp.bind("amq.topic", f"{name}.spBv1/0.site"))
    by_filter = connect(Mqtt).subscribe(f"{name}/spBv1.0/site")

    mqtt.publish(f"{name}/spBv1/0/site", Note(b"another subject"))
    mqtt.publish(f"{name}/spBv1.0/site", Note(b"from mqtt"), retain=True)
    amqp.channel.basic_publish("amq.topic", f"{name}.spBv1/0.site", b"from amqp")

    method, _ = next(by_key).raw
    assert (method.exchange, method.routing_key) == ("amq.topic", f"{name}.spBv1/0.site")
    live = [next(by_filter), next(by_filter)]
    retained = next(connect(Mqtt).subscribe(f"{name}/#"))
    assert [note.body for note in [*live, retained]] == [b"from mqtt", b"from amqp", b"from mqtt"]
    assert {note.raw.topic for note in [*live, retained]} == {f"{name}/spBv1.0/site"}
    mqtt.publish(f"{name}/spBv1.0/site", Note(b""), retain=True)


@pytest.mark.parametrize("form", ["/{}/x", "{}//x", "{}/x/", "{}/two words", "{}/ünï/çode"])
def test_an_odd_subject_comes_back_from_amqp_as_it_was(mqtt, amqp, connect, name, form):
    subject = form.format(name)
    queue = amqp.subscribe(subject)
    mqtt.publish(subject, Note(b"out"))
    method, _ = next(queue).raw
    inbox = connect(Mqtt).subscribe(subject)

    amqp.channel.basic_publish("amq.topic", method.routing_key, b"back")

    assert next(inbox).raw.topic == subject


def test_amq_mesh_publishes_with_slashes(reader, amqp, name):
    inbox = reader.subscribe(f"{name}/x")

    amqp.publish(f"{name}/x", Note(b"slashed"), exchange="amq.mesh")

    assert next(inbox).body == b"slashed"


def test_a_queue_bound_to_both_exchanges_gets_one_copy(publisher, connect, name):
    amqp = connect(Amqp)
    queue = amqp.bind("amq.topic", f"{name}.#")
    amqp.channel.queue_bind(queue, "amq.mesh", f"{name}/>")

    publisher.publish(f"{name}/x", Note(b"once"))
    publisher.publish(f"{name}/x", Note(END))

    assert until_end(amqp.read(queue)) == [b"once"]


def test_any_destination_satisfies_mandatory(reader, amqp, name):
    inbox = reader.subscribe(f"{name}/heard")

    amqp.publish(f"{name}/heard", Note(b"routed"), mandatory=True)

    assert next(inbox).body == b"routed"
    with pytest.raises(UnroutableError):
        amqp.publish(f"{name}/unheard", Note(b"returned"), mandatory=True)


def test_a_subject_with_mqtt_wildcards_in_it_skips_mqtt_readers(mqtt, amqp, name):
    inbox = mqtt.subscribe(f"{name}/#")
    queue = amqp.watch(f"{name}/>")

    publish_subjects(amqp, name, ["a+b", "#", "plain"])

    assert until_end(inbox) == [b"plain"]
    assert until_end(queue) == [b"a+b", b"#", b"plain"]


def test_a_subject_too_long_for_a_routing_key_skips_amqp_readers(mqtt, amqp, kafka, name):
    queue, topic = amqp.watch(f"{name}/>"), kafka.watch(f"{name}/>")

    publish_subjects(mqtt, name, ["x" * 300, "short"])

    assert until_end(queue) == [b"short"]
    assert until_end(topic) == [b"x" * 300, b"short"]
