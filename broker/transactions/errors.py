"""Errors that only a transactional producer meets, under the names Kafka has for them."""

from broker.errors import Conflict, Invalid


class InvalidTransactionTimeout(Invalid):
    """A producer asks for a timeout outside the broker's range."""


class InvalidProducerIdMapping(Conflict):
    """The producer id is not the one that the transactional id has."""


class ConcurrentTransactions(Conflict):
    """The request may be meant for an earlier transaction. A live producer sends it again."""


class ProducerFenced(Conflict):
    """A newer producer has the transactional id, or this one's transaction has timed out."""
