import pytest

from broker.store.postgres.store import PostgresStore
from compat.cluster.nodes import Nodes
from compat.cluster.postgres import Postgres
from tests.store.driver import Subject


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def url(postgres, database):
    return postgres.url_of(database)


@pytest.fixture
def start(url):
    """Opens a store as a node would, and closes it after the test."""
    subjects = []

    def open_store(post, name, url, lease_ms):
        store = PostgresStore(url, post, name, lease_ms)
        store.started()
        return store

    def start(name="one", url=url, lease_ms=5000):
        subjects.append(Subject(lambda post: open_store(post, name, url, lease_ms)))
        return subjects[-1]

    yield start
    for each in subjects:
        each.store.close()


@pytest.fixture
def nodes(postgres, database, tmp_path, request):
    python = request.config.getoption("server_python")
    with Nodes(tmp_path, postgres.url_of(database), python) as started:
        yield started
