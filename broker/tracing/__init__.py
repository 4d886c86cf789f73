"""Tracing: what happens to each message, for those who watch."""

from broker.tracing.events import MISSED, PUBLISHED, Event
from broker.tracing.lines import Line, line_of
from broker.tracing.recent import Recent
from broker.tracing.tracer import EventTracer
from broker.tracing.watch import Filter, Watch, matches
