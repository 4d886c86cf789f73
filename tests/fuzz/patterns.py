"""Subject patterns in their three spellings, and the regular expressions of Kafka consumers."""

from broker.errors import BrokerError
from broker.groups.regex import TopicRegex
from broker.messages import patterns as spelling
from broker.routing.trie import Trie
from tests.core.fake_clock import FakeClock
from tests.fuzz.target import SEPARATOR, joined

SPELLINGS = (spelling.MESH_SPELLING, spelling.MQTT_SPELLING, spelling.AMQP_SPELLING)


def _texts(data):
    return [part.decode(errors="replace") for part in data.split(SEPARATOR)]


def check_pattern(data):
    """The input is a subject, then patterns. The trie and each pattern alone must agree on it."""
    subject, *texts = _texts(data)
    trie, parsed = Trie(), []
    for text in texts:
        for kind in SPELLINGS:
            try:
                parsed.append(spelling.parse(kind, text))
            except BrokerError:
                continue
            trie.add(parsed[-1].levels, parsed[-1])
    while parsed:
        matching = {it for it in parsed if it.overlaps(spelling.literal(subject))}
        assert set(trie.match(subject)) == matching
        last = parsed.pop()
        assert all(last.overlaps(it) for it in matching if last in matching)
        trie.remove(last.levels, last)
    assert not trie.matches_below(subject)


def patterns():
    return [
        joined(b"a/bc/d", b"a/b*/>", b"a/+/#", b"#.bc.*", b"!a/>"),
        joined(b"$SYS//x.y", b"*/*/*", b"#", b"#.#.x/y", b""),
    ]


def check_regex(data):
    """The input is an expression, then names. It is refused, or matching comes to an end."""
    pattern, *names = _texts(data)
    clock = FakeClock()
    try:
        regex = TopicRegex(pattern, clock)
    except BrokerError:
        return
    regex.consider(names)
    clock.advance(60_000)
    assert regex.settled and regex.matched <= set(names)


def regexes():
    written = [rb"^(a|b+)*c{1,3}$", rb"(?i)[^a-c\d]\.\w+?", rb"(?P<n>[[:alpha:]_])\x41\b\Qa.\E"]
    written += [rb"(?s:.)\pL\p{Lu}\x{41}\101\z", rb"[\]\-a-\x7a]{2,}(?:x|)"]
    return [joined(pattern, b"abc", b"D.e") for pattern in written]
