"""The trials in which a fleet logs in."""

import asyncio
import resource
import socket
import sys
import time
from contextlib import ExitStack

from bench.depth.trial import Step, Trial, require_count
from bench.load import PATIENCE
from compat.launched import Launched
from compat.overload.crowd import IN, Crowd, enrol
from tests.http.rest import Rest
from tests.logins.provider import LoopbackProvider
from tests.mqtt import wire as mqtt

DEVICE_PATIENCE_SECONDS = 10
LONGEST_ADMIN_LOGIN_SECONDS = 2
# The probe gives no password.
CONFIG = '[listeners.mqtt]\nanonymous_user = "probe"\n'
ROLE = """
[users.probe]
[roles.operator]
admin = true
[roles.device]
read = ["dev/%u/>"]
write = ["dev/%u/>"]
"""


def login_storm(trial: Trial) -> None:
    """5,000 devices, each its own user, log in at once on four protocols, and retry after 10 s."""
    names = [f"device-{number}" for number in range(trial.scaled(5000))]
    _raise_file_limit()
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


def role_fleet(trial: Trial) -> None:
    """10,000 devices with tokens, one role and no stored user, each kept to its own subjects."""
    names = [f"device-{number}" for number in range(trial.scaled(10_000))]
    _raise_file_limit()
    broker = trial.broker
    with LoopbackProvider("ES256") as provider, ExitStack() as connected:
        tokens = {name: provider.token(name, ["device"]) for name in names}
        broker.config_file.write_text(f'oidc_issuer = "{provider.issuer}"\n{CONFIG}{ROLE}')
        broker.restart(f"--config={broker.config_file}")
        devices: dict[str, mqtt.Client] = {}
        with trial.step("log in and subscribe", len(names)):
            for name, token in tokens.items():
                sock = socket.create_connection(broker.listeners["mqtt"], PATIENCE)
                device = devices[name] = mqtt.Client(connected.enter_context(sock), 5)
                connected.callback(device.stream.close)
                device.send(device.connect_packet(name, login=(name, token)))
                require_count("reason", device.expect(mqtt.CONNACK).reason, 0)
                require_count("granted QoS", device.subscribe(f"dev/{name}/#"), 1)
        with trial.step("publish to their own and a neighbour's", 2 * len(names)):
            for name, neighbour in zip(names, [*names[1:], "nobody"], strict=True):
                device = devices[name]
                require_count("refusal", device.publish(f"dev/{neighbour}/up").reason, 0x87)
                require_count("denial", device.subscribe(f"dev/{neighbour}/#"), 0x87)
                device.publish(f"dev/{name}/up", name.encode())
            own = sum(device.payloads(1) == [name.encode()] for name, device in devices.items())
        require_count("devices whose first message is their own", own, len(names))
        admin = {"Authorization": f"Bearer {provider.token('ops', ['operator'])}"}
        stored = Rest(broker.http_url, admin).get("/v1/users")["total"]
        require_count("stored users besides the probe", stored - 1, 0)


def _raise_file_limit() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
