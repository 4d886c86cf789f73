"""Cold reads give way to publishers, and still catch up with them."""

from broker.settings import MB
from broker.store.objects.pacing import LIVE_MS, ReplayPacer
from tests.core.fake_clock import FakeClock


def test_cold_reads_share_one_rate_only_while_records_are_appended():
    clock = FakeClock()
    pacer = ReplayPacer(clock)
    assert pacer.delay_ms(64 * MB) == 0

    pacer.appended(0)
    assert [pacer.delay_ms(8 * MB) for _ in range(2)] == [125, 250]
    clock.advance(LIVE_MS)
    assert pacer.delay_ms(64 * MB) == 0


def test_twice_what_is_appended_is_read_without_waiting():
    pacer = ReplayPacer(FakeClock())
    pacer.appended(4 * MB)

    assert [pacer.delay_ms(8 * MB) for _ in range(2)] == [0, 125]
