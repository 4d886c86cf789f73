"""Errors that only a transactional producer meets, under the names Kafka has for them."""

from broker.errors import Conflict, Invalid


class InvalidTransactionTimeout(Invalid):
    """A producer asks for a timeout outside the broker's range."""


class InvalidProducerIdMapping(Conflict):
    """The producer id is not the one that the transactional id has."""


class ConcurrentTransactions(Conflict):
    """An earlier transaction is in the way, or may be meant. A live producer asks again."""


class ProducerFenced(Conflict):
    """A newer producer has the transactional id, or this one's transaction has timed out."""
