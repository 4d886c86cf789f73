"""The trial in which a fleet logs in all at once."""

import asyncio
import resource
import sys
import time

from bench.depth.trial import Step, Trial, require_count
from bench.load import PATIENCE
from compat.launched import Launched
from compat.overload.crowd import IN, Crowd, enrol

DEVICE_PATIENCE_SECONDS = 10
LONGEST_ADMIN_LOGIN_SECONDS = 2
# The probe gives no password.
CONFIG = '[listeners.mqtt]\nanonymous_user = "probe"\n'


def login_storm(trial: Trial) -> None:
    """5,000 devices, each its own user, log in at once on four protocols, and retry after 10 s."""
    names = [f"device-{number}" for number in range(trial.scaled(5000))]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    broker = trial.broker
    broker.stop()
    enrol(broker, [*names, "probe"], "root")
    broker.config_file.write_text(CONFIG)
    broker.restart(f"--config={broker.config_file}")
    with trial.step("log in", len(names)) as step:
        asyncio.run(asyncio.wait_for(_storm(broker, names, step), 5 * PATIENCE))


async def _storm(broker: Launched, names: list[str], step: Step) -> None:
    async with (
        Crowd(broker, DEVICE_PATIENCE_SECONDS) as devices,
        Crowd(broker) as admin,
    ):
        storm = asyncio.create_task(devices.storm(names))
        while devices.count(IN) < len(names) // 5 and not storm.done():
            await asyncio.sleep(0.05)
        began = time.monotonic()
        await admin.attempt("http", "root")
        admin_seconds = time.monotonic() - began
        try:
            await storm
        finally:
            for (protocol, outcome), count in sorted(devices.answers.items(), key=str):
                print(f"  {protocol} {outcome}: {count:,}", file=sys.stderr)
    print(f"  the admin got in after {admin_seconds:.2f} s", file=sys.stderr)
    require_count("devices in", devices.count(IN), len(names))
    require_count("admins in", admin.count(IN), 1)
    step.expect(admin_seconds < LONGEST_ADMIN_LOGIN_SECONDS, "admin's login")
