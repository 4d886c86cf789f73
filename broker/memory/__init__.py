"""The node's memory budget, and how the messages in memory are counted."""

from broker.memory.budget import OVERHEAD_BYTES, MemoryBudget, Reservation
from broker.memory.process import allowed_bytes, resident_bytes
from broker.memory.tally import SHARED_BYTES, Tally
