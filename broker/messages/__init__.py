"""Messages, the envelopes that carry them, and the names and patterns that address them."""

from broker.messages.codecs import MQTT_ENCODINGS, NEUTRAL, PROPERTY, property_readers
from broker.messages.envelope import (
    DOTTED_MESH,
    DURABLE,
    EXACTLY_ONCE,
    MESH,
    NO_ADDRESS,
    PLAIN,
    RETAINED,
    USUAL,
    Address,
    Envelope,
    Item,
    wrap,
    wrap_fields,
)
from broker.messages.message import (
    CONTENT_TYPE,
    CORRELATION_ID,
    MAX_DELAY_MS,
    REPLY_TO,
    X_DEATH,
    X_DELAY,
    X_DMQ_ELIGIBLE,
    X_KEY,
    X_SUBJECT,
    X_TAGS,
    Death,
    DeliveryProperties,
    Headers,
    Message,
    SubscriptionOptions,
    death_summary,
    props_of,
)
from broker.messages.names import check_name
from broker.messages.patterns import (
    AMQP_SPELLING,
    ANY,
    LITERAL,
    MESH_SPELLING,
    MQTT_SPELLING,
    PREFIX,
    SYSTEM,
    Level,
    Pattern,
    amqp_binding,
    check_depth,
    dots_to_slashes,
    is_bridge_state,
    is_system,
    literal,
    mesh_pattern,
    mqtt_filter,
    parse,
    slashes_to_dots,
)
from broker.messages.protocols import AMQP, HTTP, KAFKA, MQTT, PROTOCOLS
from broker.messages.spelling import (
    Slip,
    binding_key_slip,
    did_you_mean,
    name_slip,
    pattern_slip,
    tags_slip,
)
