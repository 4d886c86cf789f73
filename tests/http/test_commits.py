"""The adapter in this process, so that a test can hold the store's commits and skip time."""

import asyncio
from types import SimpleNamespace

import pytest

from broker.node.node import Node
from broker.settings.core import CoreSettings
from broker.store.interface import Usage
from broker.store.memory import MemoryStore
from protocols.http.adapter import HttpAdapter
from protocols.http.settings import HttpSettings
from protocols.listener import Listener
from tests.core.fake_clock import FakeClock
from tests.http.rest import PASSWORD, Rest

ONE = {"messages": [{"body": "x"}]}


@pytest.fixture
async def bench():
    clock = FakeClock()
    store = MemoryStore(clock.soon)
    adapter = HttpAdapter(Node(CoreSettings(), clock, store), HttpSettings())
    server = await asyncio.get_running_loop().create_server(
        lambda: adapter.connection(Listener("http")), "127.0.0.1", 0
    )
    rest = Rest("http://{}:{}".format(*server.sockets[0].getsockname()))

    async def until(condition):
        while not condition():
            clock.run()
            await asyncio.sleep(0.001)

    def start(*request):
        return asyncio.ensure_future(asyncio.to_thread(rest.ask, *request))

    async def ask(*request):
        answer = start(*request)
        await until(answer.done)
        return answer.result()

    for path in ("/v1/queues/q", "/v1/topics/t", "/v1/topics/t/groups/g"):
        await ask("PUT", path)
    await ask("POST", "/v1/queues/q/messages", ONE)
    yield SimpleNamespace(clock=clock, store=store, until=until, start=start, ask=ask)
    server.close()
    await adapter.stop()


@pytest.mark.parametrize(
    "request_",
    [
        ("PUT", "/v1/queues/new"),
        ("DELETE", "/v1/queues/q"),
        ("POST", "/v1/queues/q/messages", ONE),
        ("POST", "/v1/queues/q/receive"),
        ("POST", "/v1/queues/q/purge"),
        ("POST", "/v1/topics/t/messages", ONE),
        ("POST", "/v1/publish", {"messages": [{"subject": "t", "body": "x"}]}),
        ("PUT", "/v1/topics/t/groups/new"),
        ("POST", "/v1/topics/t/groups/g/reset", {"to": "latest"}),
        ("PUT", "/v1/namespaces/new"),
        ("PUT", "/v1/users/new", {"password": PASSWORD}),
        ("POST", "/v1/definitions", {"queues": [{"name": "new"}]}),
    ],
    ids=lambda request: " ".join(request[:2]),
)
async def test_no_answer_comes_before_its_commit(bench, request_):
    bench.store.commits.hold()
    answer = bench.start(*request_)
    await bench.until(lambda: bench.store.commits.held)
    await bench.ask("GET", "/metrics")  # which waits for no commit
    assert not answer.done()
    bench.store.commits.release()
    await bench.until(answer.done)
    assert answer.result().status in (200, 204)


async def test_a_failed_commit_is_answered_as_uncertain(bench):
    bench.store.commits.fail()
    answer = bench.start("POST", "/v1/queues/q/messages", ONE)
    await bench.until(lambda: bench.clock.advance(10) or answer.done())
    assert answer.result().status == 503
    assert "may or may not" in answer.result().value["detail"]


async def test_a_lease_lasts_thirty_seconds_by_default(bench):
    async def deliveries():
        answer = await bench.ask("POST", "/v1/queues/q/receive")
        return [message["deliveries"] for message in answer.value["messages"]]

    assert await deliveries() == [1]
    bench.clock.advance(29_999)
    assert await deliveries() == []
    bench.clock.advance(1)
    assert await deliveries() == [2]


async def test_a_low_disk_raises_an_alarm_and_refuses_publishers_but_not_readers(bench):
    bench.store.usage = lambda: Usage(100, 1, True)
    bench.clock.advance(1000)
    assert (await bench.ask("GET", "/v1/alarms")).value["alarms"][0]["kind"] == "disk"
    assert (await bench.ask("POST", "/v1/queues/q/messages", ONE)).status == 507
    assert (await bench.ask("POST", "/v1/queues/q/receive")).value["messages"]


async def test_a_rate_is_over_the_time_since_the_last_look(bench):
    bench.clock.advance(1000)
    await bench.ask("GET", "/v1/overview")
    await bench.ask("POST", "/v1/queues/q/messages", {"messages": [{"body": "x"}] * 10})
    bench.clock.advance(2000)
    http = (await bench.ask("GET", "/v1/overview")).value["protocols"]["http"]
    assert (http["published"], http["publish_rate"]) == (11, 5)
