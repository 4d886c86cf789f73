"""Kafka transactions: records in many partitions, and offsets, that take effect all or none."""

from broker.transactions.coordinator import TRANSACTION_IDLE_MS, TransactionCoordinator
from broker.transactions.errors import ConcurrentTransactions, ProducerFenced
from broker.transactions.transaction import Identity, State, is_transactional
