"""Time: the clock that the core is given, timers on it, and the dates that users see."""

from broker.time.clock import Clock, TimerHandle
from broker.time.coroutines import Future, Step, Task, run
from broker.time.dates import (
    CALENDAR,
    CATCH_UP_MS,
    LONGEST_SLEEP_MS,
    Calendar,
    Era,
    Gap,
    age_of,
    date_of,
    latest_aged,
)
from broker.time.timer import Timer
from broker.time.turn import NS_PER_MS, STRIDE, TURN_MS, TURN_RECORDS, TURN_STEPS, TurnBudget
