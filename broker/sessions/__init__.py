"""MQTT sessions: named subscribers that outlive their connections, and their wills."""

from broker.sessions.inflight import InflightWindow
from broker.sessions.records import Subscription
from broker.sessions.registry import ConnectOptions, Sessions
from broker.sessions.session import Session, TakenOver
from broker.sessions.subscriptions import RetainHandling
from broker.sessions.transport import Transport
