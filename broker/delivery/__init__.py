"""Delivering, acknowledging and redelivering messages, for queues and shared groups alike.

Start with `dispatcher` (which consumer gets which message), `delivery` (the states of a delivered
message) and `settlement` (what an ack, a NACK or a timeout does to it).
"""

from broker.delivery.ack_state import NO_TTL
from broker.delivery.consumer import UNLIMITED, Acks, Consumer
from broker.delivery.cursor import Cursor
from broker.delivery.dead_letters import EXHAUSTED, EXPIRED, OVERFLOWED, REJECTED, DeadLetterRouter
from broker.delivery.delivery import UNREAD, AckType, Delivery, Stage
from broker.delivery.dispatcher import Dispatcher
from broker.delivery.policy import DROP_HEAD, EXCLUSIVE, REJECT_PUBLISH, REJECT_PUBLISH_DLX, Policy
from broker.delivery.prefetch import PrefetchWindow
from broker.delivery.receive import Receive
from broker.delivery.receivers import Receivers
from broker.delivery.settlement import finish_requeueing, requeue_all
