"""The shared broker over REST, a namespace of a test's own on it, and a broker that has users."""

import pytest

from compat.launched import Launched
from tests.http.rest import PASSWORD, Rest, basic


@pytest.fixture
def rest(server):
    return Rest(server.http_url)


@pytest.fixture
def alone(rest, name):
    """A client in a fresh namespace, so that a test can count everything that it sees."""
    rest.put(f"/v1/namespaces/{name}")
    yield rest.using(namespace=name)
    rest.ask("DELETE", f"/v1/namespaces/{name}")


@pytest.fixture(scope="session")
def guarded(tmp_path_factory, request):
    flags = ["--memory", "--admin-password", PASSWORD, "--max-failed-logins", 1000]
    python = request.config.getoption("server_python")
    with Launched(tmp_path_factory.mktemp("guarded"), flags, python=python) as running:
        yield running


@pytest.fixture
def admin(guarded):
    return Rest(guarded.http_url, basic("admin"))


@pytest.fixture
def user(admin, name):
    """The user `name`, who has every right to what starts with `name.`, and no other."""
    own = [f"{name}/>"]
    admin.put(f"/v1/users/{name}", password=PASSWORD, read=own, write=own, manage=own)
    return admin.using(basic(name))
