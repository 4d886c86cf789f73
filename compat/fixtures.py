"""The fixtures that start a broker, and the option that puts a real peer in its place."""

import importlib
import uuid

import pytest

from compat.launched import Launched

PEERS = ("kafka", "mosquitto", "rabbitmq")


def pytest_addoption(parser):
    parser.addoption("--peer", choices=PEERS, help="run the `server` fixture as this real broker")
    parser.addoption("--cluster", action="store_true", help="run `server` as three nodes")
    parser.addoption(
        "--spread", type=int, default=0, help="as --cluster, with so many partition shards"
    )
    parser.addoption("--diskless", action="store_true", help="with --spread, use diskless topics")
    parser.addoption("--server-python", help="run the Triwire that this interpreter has installed")
    parser.addoption("--kills", type=int, default=3, help="rounds of SIGKILL in compat/crash")
    parser.addoption("--seeds", type=int, default=5, help="seeds for each differential test")


def pytest_generate_tests(metafunc):
    """A test that takes `differential_seed` runs once for each of the `--seeds`."""
    if "differential_seed" in metafunc.fixturenames:
        metafunc.parametrize("differential_seed", range(metafunc.config.getoption("seeds")))


def pytest_collection_modifyitems(config, items):
    def applies(item):
        if config.getoption("peer"):
            return not item.get_closest_marker("own") and "launch" not in item.fixturenames
        if config.getoption("spread"):
            return _suits_spread(item, config.getoption("spread"))
        return "server" in item.fixturenames or not config.getoption("cluster")

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


def _suits_spread(item, shards):
    """A bare Kafka connection follows no leader, so it needs all partitions at its own node."""
    bare = not {"wire", "make_topic"}.isdisjoint(item.fixturenames) or "Wire" in vars(item.module)
    if item.get_closest_marker("unspread") or "launch" in item.fixturenames:
        return False
    return "server" in item.fixturenames and (shards == 1 or not bare)


@pytest.fixture(scope="session")
def shared_server(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    if peer := request.config.getoption("peer"):
        with importlib.import_module(f"compat.peers.{peer}").start(directory) as running:
            yield running
    elif shards := request.config.getoption("spread"):
        from compat.cluster.nodes import spread_out

        python, diskless = map(request.config.getoption, ("server_python", "diskless"))
        with spread_out(directory, python, shards, diskless) as running:
            yield running
    elif request.config.getoption("cluster"):
        from compat.cluster.nodes import entered_elsewhere

        with entered_elsewhere(directory, request.config.getoption("server_python")) as running:
            yield running
    else:
        with Launched(directory, python=request.config.getoption("server_python")) as running:
            yield running


@pytest.fixture
def server(shared_server):
    """One broker for all the tests of a worker. Use names of your own on it."""
    seen = len(shared_server.log())
    yield shared_server
    print(shared_server.log()[seen:], end="")  # pytest shows it if the test failed


@pytest.fixture
def launch(request, tmp_path_factory):
    """Start a broker of the test's own: `launch(*flags, config="TOML", env={...})`."""
    python = request.config.getoption("server_python")
    launched = []

    def start(*flags, config=None, env=None):
        launched.append(Launched(tmp_path_factory.mktemp("launched"), flags, config, env, python))
        return launched[-1]

    yield start
    for broker in launched:
        broker.kill()
        print(broker.log(), end="")


@pytest.fixture
def name():
    """A name that no other test uses, legal as a topic, queue, group or client id."""
    return f"t{uuid.uuid4().hex[:12]}"
