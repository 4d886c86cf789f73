"""The four kinds of filter: a plain one, `$mesh/PATTERN`, `$share/GROUP/…` and `$queue/NAME`."""

from typing import Final

from msgspec.structs import replace

from broker.errors import Invalid
from broker.messages import MESH_SPELLING, SubscriptionOptions, mqtt_filter
from broker.sessions import Subscription
from protocols.mqtt.codec.reasons import forbidden, malformed
from protocols.mqtt.codec.requests import SubscribeOptions

MESH_PREFIX: Final = "$mesh/"
QUEUE_PREFIX: Final = "$queue/"
SHARE_PREFIX: Final = "$share/"
_UNNAMED_GROUP: Final = "/"  # stands for the empty name of `$share//FILTER`; no name has a slash


def subscription_of(asked: SubscribeOptions, bridge: bool) -> Subscription:
    """A bridge gets what Mosquitto gives one: no echo, and retain flags as they were published."""
    text = asked.filter
    identifiers = (asked.identifier,) if asked.identifier else ()
    options = SubscriptionOptions(asked.qos, asked.retain_as_published or bridge, identifiers)
    base = Subscription(text, options)
    if queue := _after(QUEUE_PREFIX, text):
        return replace(base, queue=queue)
    if not text.startswith(SHARE_PREFIX):
        return _matching(replace(base, no_local=asked.no_local or bridge), text)
    group, _, rest = _after(SHARE_PREFIX, text).partition("/")
    if group != "+" and ("+" in group or "#" in group):  # Mosquitto takes a lone "+" as a name
        raise malformed(f"the group name in {text!r} has a wildcard")
    if asked.no_local:
        raise forbidden("a shared subscription cannot be No Local")
    return _matching(replace(base, group=group or _UNNAMED_GROUP), rest)


def _matching(base: Subscription, text: str) -> Subscription:
    if pattern := _after(MESH_PREFIX, text):
        return replace(base, pattern=pattern, spelling=MESH_SPELLING)
    try:
        mqtt_filter(text)
    except Invalid as error:
        raise malformed(str(error)) from None
    return replace(base, pattern=text)


def _after(prefix: str, text: str) -> str:
    """What follows a prefix, or nothing if the text does not start with it."""
    return text.removeprefix(prefix) if text.startswith(prefix) else ""
