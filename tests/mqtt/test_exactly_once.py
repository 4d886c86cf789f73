"""QoS 2 from end to end, while the broker crashes: on a fake clock, and by SIGKILL."""

import contextlib
import random
import threading

import pytest

from compat.waiting import eventually
from tests.mqtt.exactly_once import Receiver, Sender
from tests.mqtt.rig import Rig


def numbered(count):
    return [b"%d" % number for number in range(count)]


@pytest.mark.parametrize("text", ["a", "$share/g/a"])
@pytest.mark.parametrize("seed", range(15))
def test_no_crash_between_any_two_steps_loses_or_repeats_a_message(text, seed):
    chance, rig, bodies = random.Random(seed), Rig(4), numbered(40)
    rig.persistent("receiver").subscribe(text, 2)
    ends = {"sender": Sender("a", bodies, 3), "receiver": Receiver()}
    sender, receiver = ends.values()

    def reconnect(name):
        rig.stepping = False
        client = rig.persistent(name)
        rig.stepping = True
        ends[name].resume(client)

    for name in ends:
        reconnect(name)
    for _ in range(100_000):
        roll, name = chance.random(), chance.choice(list(ends))
        if roll < 0.01:
            rig.crash()
            for each in ends:
                reconnect(each)
        elif roll < 0.02:
            reconnect(name)
        elif roll < 0.5:
            rig.turn()
        elif ends[name].client.socket.unread:
            ends[name].handle(ends[name].client.read())
        if sender.done and len(receiver.bodies) >= len(bodies) and not receiver.unreleased:
            break
    rig.stepping = False
    rig.crash()
    last = rig.persistent("receiver")
    receiver.resume(last)
    while last.socket.unread:
        receiver.handle(last.read())
    assert receiver.bodies == bodies


def converse(end, client):
    """Play one end until the connection breaks."""
    with contextlib.suppress(OSError, IndexError):
        end.resume(client)
        while packet := client.read():
            end.handle(packet)


def test_no_sigkill_loses_or_repeats_a_message(launch, clients_of, request):
    server, kills = launch(), request.config.getoption("kills")
    connect, bodies = clients_of(server, 4), numbered(300 * (kills + 1))
    connect.persistent("receiver").subscribe("a", 2)
    ends = {"sender": Sender("a", bodies, 20), "receiver": Receiver()}
    taken = ends["receiver"].bodies

    for goal in [*range(200, 200 * kills + 1, 200), len(bodies)]:
        threads = [
            threading.Thread(target=converse, args=(end, connect.persistent(name)))
            for name, end in ends.items()
        ]
        for thread in threads:
            thread.start()
        eventually(lambda goal=goal: len(taken) >= goal)
        server.kill()
        for thread in threads:
            thread.join()
        server.restart()

    assert taken == bodies
