"""The storage commands, as processes, beside a broker that is at work."""

import subprocess
import sys
import threading

import pika

from compat.waiting import eventually
from tests.store.files import flip_in, segment

DURABLE = pika.BasicProperties(delivery_mode=2)


def triwire(*arguments):
    command = [sys.executable, "-m", "triwire", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def channel_of(server):
    channel = pika.BlockingConnection(pika.URLParameters(server.amqp_url)).channel()
    channel.confirm_delivery()
    return channel


def test_a_backup_of_a_busy_broker_restores_with_all_that_was_confirmed(launch, tmp_path):
    server = launch("--segment-size", "64KB")
    confirmed, stop = [], threading.Event()

    def publish():
        channel = channel_of(server)
        channel.queue_declare("kept", durable=True)
        channel.queue_declare("churn", durable=True, arguments={"x-max-length": 1})
        while not stop.is_set() and len(confirmed) < 5000:
            channel.basic_publish("", "churn", bytes(5000), DURABLE)
            channel.basic_publish("", "kept", b"%d" % len(confirmed), DURABLE)
            confirmed.append(True)
        channel.connection.close()

    publisher = threading.Thread(target=publish)
    publisher.start()
    try:
        eventually(lambda: len(confirmed) > 100)
        before = len(confirmed)
        backup = triwire("backup", "--data-dir", server.data_dir, tmp_path / "copy")
    finally:
        stop.set()
        publisher.join()

    assert (backup.returncode, backup.stderr) == (0, "")
    restored = channel_of(launch(f"--data-dir={tmp_path / 'copy'}"))
    bodies = list(iter(lambda: restored.basic_get("kept", auto_ack=True)[2], None))
    assert len(bodies) >= before
    assert bodies == [b"%d" % number for number in range(len(bodies))]


def test_check_waits_for_the_broker_to_stop_and_passes_after_a_kill(launch):
    server = launch()

    refused = triwire("check", "--data-dir", server.data_dir)
    server.kill()
    passed = triwire("check", "--data-dir", server.data_dir)

    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "in use by another Triwire process" in refused.stderr
    assert (passed.returncode, passed.stderr) == (0, "")


def test_repair_names_the_queue_that_lost_a_message_and_the_rest_is_served(launch):
    server = launch()
    channel = channel_of(server)
    channel.queue_declare("orders", durable=True)
    for body in (b"kettle", b"teapot", b"toaster"):
        channel.basic_publish("", "orders", body, DURABLE)
    server.stop()
    flip_in(segment(server.data_dir), b"teapot")

    repaired = triwire("repair", "--data-dir", server.data_dir)
    server.restart()

    assert "lost: namespace '/', queue 'orders': offsets 1 to 1\n" in repaired.stdout
    channel = channel_of(server)
    assert [channel.basic_get("orders")[2] for _ in range(3)] == [b"kettle", b"toaster", None]
