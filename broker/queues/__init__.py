"""Queues: a private log and a cursor, from which what is acknowledged is dropped."""

from broker.queues.browse import Browse, PeekedMessage
from broker.queues.definition import QueueDefinition
from broker.queues.losses import Losses, losses_under
from broker.queues.outcomes import Fate, Outcome, kind_of, outcome_at
from broker.queues.queue import Queue
from broker.queues.redrive import Redrive, Redriven
from broker.queues.registry import Queues
