"""A real RabbitMQ and a Triwire, each with the admin guest, to be given the same work."""

import pytest

from compat.launched import Launched
from compat.peers import rabbitmq

CONFIG = """
password_policy = "off"
max_failed_logins = 1000

[users.guest]
password = "guest"
admin = true
"""


@pytest.fixture(scope="package")
def oracle(tmp_path_factory):
    with rabbitmq.start(tmp_path_factory.mktemp("rabbitmq"), rabbitmq.MANAGEMENT) as running:
        yield running


@pytest.fixture(scope="package")
def ours(tmp_path_factory, request):
    directory, python = tmp_path_factory.mktemp("ours"), request.config.getoption("server_python")
    with Launched(directory, ["--memory"], CONFIG, python=python) as running:
        yield running
