"""The core's half of the test kit: faults, and the record of what clients have published."""

from broker.testing.faults import DUPLICATE, LATENCY, LOSE_ACK, REFUSE, Fault
from broker.testing.kit import Kit
from broker.testing.published import Publication
