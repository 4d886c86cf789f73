"""A broker that has users, and short ways for its admin to set things up."""

import pytest

from compat.launched import Launched
from compat.security.clients import Http
from tests.http.rest import PASSWORD


@pytest.fixture(scope="package")
def broker(tmp_path_factory, request):
    flags = ["--memory", f"--admin-password={PASSWORD}", "--max-failed-logins=10000"]
    python = request.config.getoption("server_python")
    directory = tmp_path_factory.mktemp("security")
    with Launched(directory, flags, "[namespaces.elsewhere]", python=python) as running:
        yield running
        assert "Traceback" not in running.log()


@pytest.fixture
def admin(broker):
    return Http(broker, "admin")


@pytest.fixture
def user(admin, name):
    """Make or change a user of this test's, with every right to `own` and any others given."""

    def put(role, own=(), read=(), write=(), manage=(), **fields):
        rights = {"read": [*own, *read], "write": [*own, *write], "manage": [*own, *manage]}
        admin.put(f"/v1/users/{name}-{role}", password=PASSWORD, **rights, **fields)
        return f"{name}-{role}"

    return put
