"""RabbitMQ's tools, and bare requests, get the same answers from Triwire as from RabbitMQ."""

import json
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import amqpstorm
import pytest
from amqpstorm.management import ApiError, ManagementApi

from compat import toolchains
from compat.management.conversation import COMPARED, answer, assert_alike, requests
from compat.peers import rabbitmq
from compat.waiting import eventually

pytestmark = [pytest.mark.extended, pytest.mark.own, pytest.mark.timeout(600)]


def output(*command):
    ended = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=120)
    return ended.returncode, ended.stdout.strip()


def test_bare_requests_get_the_same_statuses_locations_and_fields(oracle, ours):
    assert_alike([(line, answer(oracle, line), answer(ours, line)) for line in requests()])


def test_a_binding_has_the_key_that_terraform_stored_for_it_on_rabbitmq(oracle, ours):
    chance = random.Random(1)

    def value(depth=2):
        text = "".join(chance.choices("abé/ ", k=chance.randrange(30)))
        numbers = chance.randrange(-9, 300), chance.randrange(-(2**63), 2**63), chance.random()
        nested = [table(depth - 1), [value(depth - 1), value(0)]] if depth else []
        return chance.choice([text, *numbers, chance.random() < 0.5, *nested])

    def table(depth=2):
        return {f"k{chance.randrange(99)}": value(depth) for _ in range(chance.randrange(1, 4))}

    bodies = [
        {"routing_key": chance.choice(["", "a.*", "é ~"]), "arguments": table()} for _ in range(40)
    ]
    lines = ["PUT /vhosts/keys", "PUT /queues/keys/q {}"]
    lines += [f"POST /bindings/keys/e/amq.direct/q/q {json.dumps(each)}" for each in bodies]
    for line in [*lines, "DELETE /vhosts/keys"]:
        assert answer(ours, line) == answer(oracle, line), line


def test_rabbit_hole_provisions_both_alike(oracle, ours):
    program = toolchains.go(Path(__file__).with_name("rabbit_hole"))
    theirs, mine = (output(program, each.http_url) for each in (oracle, ours))
    assert theirs[0] == 0
    assert 'operator policy name="cap"' in theirs[1]
    assert mine[1].splitlines() == theirs[1].splitlines()


ADMIN_1 = """
declare vhost name=one default_queue_type=classic
declare vhost_limit vhost=one name=max-queues value=9
declare user name=one password=Secret-123 tags=policymaker
declare permission vhost=one user=one configure=^a write=.* read=.*
declare exchange name=events type=topic durable=true
declare queue name=jobs durable=true arguments='{"x-max-length": 5}'
declare queue name=safe queue_type=quorum
declare queue name=jobs durable=false
declare binding source=events destination=jobs routing_key=job.#
declare policy name=p pattern=^jobs definition='{"message-ttl": 90000}' priority=1 apply-to=queues
declare operator_policy name=o pattern=^safe definition='{"max-length": 7}' apply-to=queues
publish exchange=events routing_key=job.1 payload=first properties='{"headers": {"n": 1}}'
publish routing_key=jobs payload=second
publish exchange=events routing_key=nobody payload=lost
get queue=jobs count=1 ackmode=ack_requeue_false
purge queue name=jobs
get queue=jobs
export FILE
delete binding source=events destination_type=queue destination=jobs properties_key=job.%23
delete queue name=jobs
delete queue name=jobs
delete policy name=p
list bindings
import FILE
list queues name type durable arguments
list bindings
list policies
list operator_policies
list vhost_limits
list permissions
delete vhost_limit vhost=one name=max-queues
delete permission vhost=one user=one
delete exchange name=events
delete user name=one
delete vhost name=one
"""


def test_rabbitmqadmin_1_provisions_both_alike(oracle, ours, tmp_path):
    def run(broker, line):
        place = ["--port", urlsplit(broker.http_url).port, "--host", "127.0.0.1", "--vhost", "one"]
        words = shlex.split(line.replace("FILE", str(tmp_path / f"{broker.pid}.json")))
        command = [sys.executable, "-S", rabbitmq.rabbitmqadmin(), *place, "--format", "raw_json"]
        status, text = output(*command, *words)
        if text.startswith("["):
            rows = [each for each in json.loads(text) if each.get("vhost", "one") == "one"]
            return [{name: row[name] for name in COMPARED & row.keys()} for row in rows]
        return status, text.replace(str(broker.pid), "")

    failed = []
    for line in ADMIN_1.strip().splitlines():
        theirs = run(oracle, line)
        assert run(ours, line) == theirs, line
        failed += [line] if theirs[:1] == (1,) else []
    assert failed == ["declare queue name=jobs durable=false", "delete queue name=jobs"]


ADMIN_2 = """
declare vhost --name two --default-queue-type quorum --description Two
declare vhost_limit --name max-queues --value 9
declare user --name two --password Secret-123 --tags management
declare permissions --username two --configure ^a --read .* --write .*
declare user_limit --username two --name max-connections --value 3
declare exchange --name events --type topic --durable true
declare queue --name jobs --type quorum --durable true
declare stream --name log --expiration 2D
declare binding --source events --destination-type queue --destination jobs --routing-key j.#
declare policy --name p --pattern ^j --apply-to queues --priority 1 --definition '{"max-length": 9}'
publish message --exchange events --routing-key j.1 --payload first
get messages --queue jobs --count 1 --ack-mode ack_requeue_false
purge queue --name jobs
definitions export --file FILE
delete binding --source events --destination-type queue --destination jobs --routing-key j.#
list bindings
definitions import --file FILE
list bindings
list policies
list vhost_limits
list user_limits
health_check local_alarms
health_check cluster_wide_alarms
health_check protocol_listener --protocol amqp
health_check port_listener --port 1
~ show overview
~ list nodes
~ list vhosts
~ list users
~ list queues
~ list exchanges
~ list connections
~ list channels
~ list consumers
delete queue --name jobs
delete queue --name jobs
delete stream --name log
delete user --name two
delete vhost --name two
"""


@pytest.mark.skipif(not shutil.which("rabbitmqadmin"), reason="`cargo install rabbitmqadmin` first")
def test_rabbitmqadmin_2_provisions_both_alike(oracle, ours, tmp_path):
    """After `~`, only the exit status is compared: the output has measurements or addresses."""

    def run(broker, line):
        place = ["--port", urlsplit(broker.http_url).port, "--host", "127.0.0.1", "--vhost", "two"]
        words = shlex.split(line.lstrip("~").replace("FILE", str(tmp_path / f"{broker.pid}.json")))
        with amqpstorm.UriConnection(broker.amqp_url) as connection:
            channel = connection.channel()
            channel.basic.consume(queue=channel.queue.declare(exclusive=True)["queue"])
            status, text = output("rabbitmqadmin", "--non-interactive", *place, *words)
        rows = sorted(each.split() for each in text.splitlines() if "amq.gen" not in each)
        return status, None if status or line.startswith("~") else rows

    answers = [(line, run(oracle, line), run(ours, line)) for line in ADMIN_2.strip().splitlines()]
    assert_alike(answers)
    assert sum(theirs[0] != 0 for _, theirs, _ in answers) == 2


def amqpstorm_round(broker):
    """Yields what each step gave."""
    api, vhost = ManagementApi(broker.http_url, "guest", "guest"), "storm"

    def some(rows, *names):
        return [[row[name] for name in names] for row in rows]

    api.virtual_host.create(vhost)
    api.user.create("storm", "Secret-123", "management")
    api.user.set_permission("storm", vhost, "^jobs", ".*", ".*")
    yield api.user.get_permissions("storm"), api.user.get("storm")["tags"]
    api.exchange.declare("events", "topic", vhost, durable=True)
    for number in range(5):
        api.queue.declare(f"jobs.{number}", vhost, durable=True, arguments={"x-max-length": 9})
    api.queue.bind("jobs.0", "events", "a.*", vhost)
    api.exchange.bind("amq.fanout", "events", "b", vhost)
    yield api.queue.bindings("jobs.0", vhost), api.exchange.bindings("events", vhost)
    yield some(api.queue.list(vhost, name="JOBS.[1-4]", page_size=3, use_regex=True), "name")
    for text in "one", "two":
        yield api.basic.publish(text, "a.1", "events", vhost, {"headers": {"a": 1}})
    yield api.basic.get("jobs.0", vhost, requeue=True, to_dict=True, count=3)

    with amqpstorm.Connection(
        "127.0.0.1", "storm", "Secret-123", broker.amqp_port, virtual_host=vhost
    ) as app:
        channel = app.channel()
        channel.basic.qos(1)
        channel.basic.consume(queue="jobs.0", consumer_tag="worker")
        counts = ["messages", "messages_ready", "messages_unacknowledged", "consumers"]
        eventually(lambda: [*map(api.queue.get("jobs.0", vhost).get, counts)] == [2, 1, 1, 1])
        eventually(
            lambda: [each.get("messages_unacknowledged") for each in api.channel.list()] == [1]
        )
        (connection,) = eventually(api.connection.list)
        yield some([connection], "user", "vhost", "protocol", "ssl", "auth_mechanism", "port")[0][
            :-1
        ]
        assert connection["port"] == broker.amqp_port
        (shown,) = api.channel.list()
        assert shown["connection_details"]["name"] == api.connection.get(connection["name"])["name"]
        yield some([shown], "number", "consumer_count", "prefetch_count", "confirm", "user")
        consumers = api.channel.get(shown["name"])["consumer_details"]
        yield some(consumers, "consumer_tag", "queue", "ack_required", "prefetch_count", "active")
        api.connection.close(connection["name"], "Moving house")
        eventually(lambda: app.exceptions)
        yield str(app.exceptions[0])

    api.queue.unbind("jobs.0", "events", "a.*", vhost)
    api.exchange.unbind("amq.fanout", "events", "b", vhost)
    api.queue.purge("jobs.1", vhost)
    yield api.exchange.bindings("events", vhost), api.basic.get("jobs.1", vhost)
    yield api.aliveness_test(vhost), api.healthchecks.get(), api.whoami()["tags"]
    api.user.delete(["storm"])
    api.virtual_host.delete(vhost)
    with pytest.raises(ApiError) as refusal:
        api.queue.get("jobs.0", vhost)
    yield refusal.value.error_code


def test_amqpstorm_provisions_and_watches_both_alike(oracle, ours):
    assert list(amqpstorm_round(ours)) == list(amqpstorm_round(oracle))
