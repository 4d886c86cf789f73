"""The main scenario by mouse over TLS, and by keyboard alone. `test_cluster` runs it too."""

import pytest

from compat.console.driver import KeyboardConsole
from compat.console.scenario import queue_from_its_making_to_a_redrive
from compat.test_listeners import Authority, listener
from tests.http.rest import Rest

pytestmark = pytest.mark.extended


def test_the_main_scenario_runs_over_tls(launch, visit, tmp_path):
    authority = Authority(tmp_path)
    broker = launch(config=listener("tls", "http", authority.tls.splitlines()[0]))
    api = Rest("https://{}:{}".format(*broker.listeners["tls"]), tls=authority.client())
    queue_from_its_making_to_a_redrive(visit(broker, api, ignore_https_errors=True))


def test_the_main_scenario_runs_by_keyboard_alone(launch, visit):
    queue_from_its_making_to_a_redrive(visit(launch(), driver=KeyboardConsole))
