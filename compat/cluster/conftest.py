import pytest

from compat.cluster.nodes import Nodes
from compat.cluster.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def nodes(postgres, database, tmp_path, request):
    python = request.config.getoption("server_python")
    with Nodes(tmp_path, postgres.url_of(database), python) as started:
        yield started
