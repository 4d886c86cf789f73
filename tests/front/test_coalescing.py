"""When the loop sleeps between turns to let reads gather, and when it must not."""

import pytest

from protocols.coalescing import AWAKE, ENOUGH_BYTES, PHASE_MS, Coalescer
from protocols.output import outbox_of
from tests.mqtt.rig import Rig

DELAY_US = 200


class Loop:
    def __init__(self):
        self.actions, self.sleeps, self.us = [], [], 10_000
        self.coalescer = Coalescer(self, DELAY_US)
        self.coalescer.now_ns = lambda: self.us * 1000
        self.coalescer.sleep = self._sleep
        for _ in range(PHASE_MS[AWAKE]):  # the first trial's time awake
            self.turn(1000, (1, True))
        self.us += 1000

    @property
    def has_actions(self):
        return bool(self.actions)

    def soon(self, action):
        self.actions.append(action)

    def _sleep(self, seconds):
        self.sleeps.append(round(seconds * 1e6))
        self.us += self.sleeps[-1]

    def turn(self, after_us, *reads, then=None):
        """Each read is its size, and whether its client is patient."""
        self.us += after_us
        for size, patient in reads:
            self.coalescer.read(size, patient)
        self.actions += [then] if then else []
        while self.actions:
            self.actions.pop(0)()


@pytest.mark.parametrize(
    ("gap_us", "reads", "sleeps"),
    [
        (30, [(100, True)], 9),
        (30, [(100, True)] * 5, 10),
        (DELAY_US, [(100, True)], 0),
        (30, [(100, False)], 0),
        (30, [(100, True), (100, False)], 0),
        (30, [(100, False), (100, True)], 0),
        (30, [(ENOUGH_BYTES, True)], 0),
        (30, [(ENOUGH_BYTES // 2, True)] * 3, 0),
    ],
)
def test_only_a_dense_stream_of_small_reads_from_patient_clients_is_left_to_gather(
    gap_us, reads, sleeps
):
    loop = Loop()

    for _ in range(10):
        loop.turn(gap_us, *reads)

    assert loop.sleeps == [DELAY_US] * sleeps


def test_a_client_that_waits_for_answers_keeps_the_loop_awake_between_its_requests():
    loop = Loop()
    for _ in range(10):
        loop.turn(30, (100, False))
        for _ in range(10):
            loop.turn(30, (100, True))
    assert loop.sleeps == []

    for _ in range(4):
        loop.turn(30, (100, True))
    assert loop.sleeps == [DELAY_US]


@pytest.mark.parametrize(("windowed", "sleeps"), [(False, True), (True, False)])
def test_the_loop_goes_on_sleeping_only_if_that_does_not_hold_its_clients_up(windowed, sleeps):
    loop = Loop()
    sent_until, began = loop.us, loop.us

    while loop.us < began + 2_000_000:
        if loop.us < began + 600_000:
            loop.sleeps.clear()
        # One client sends a byte each microsecond, and the other a window after each answer.
        size, sent_until = 50 if windowed else loop.us + 50 - sent_until, loop.us + 50
        loop.turn(50, (size, True))

    asleep = sum(loop.sleeps) / 1_400_000
    assert asleep > 0.7 if sleeps else asleep < 0.1


def test_the_loop_does_not_sleep_while_it_has_work():
    loop = Loop()

    for _ in range(10):
        loop.turn(30, (100, True), then=lambda: None)

    assert loop.sleeps == []


def test_the_reads_that_have_gathered_cost_their_subscriber_one_write():
    rig, writes = Rig(), []
    reader, writers = rig.subscribed("a"), [rig() for _ in range(3)]
    coalescer = outbox_of(rig.node).coalescer = Loop().coalescer
    reader.socket.write, rig.stepping = writes.append, True
    packets = [each.publish_packet("a", b"%d" % number) for number, each in enumerate(writers)]

    def turn():
        for writer, packet in zip(writers, packets, strict=True):
            writer.send(packet)
        rig.clock.run()

    coalescer.gathered = True
    turn()
    turn()

    assert writes == [b"".join(packets), *packets]
