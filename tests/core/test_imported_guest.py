"""RabbitMQ's `guest`, whose password everyone knows, stays local once it is imported."""

import pytest

from broker.access import Expressions, Identity, ImportedPassword, LoginOrigin, UserDefinition
from tests.core.world import World

IMPORTED = UserDefinition(admin=True, permissions=Expressions(".*", ".*", ".*"))


@pytest.mark.parametrize(
    ("definition", "host", "remote_guest", "admitted"),
    [
        (IMPORTED, "127.0.0.1", False, True),
        (IMPORTED, "::1", False, True),
        (IMPORTED, "192.0.2.7", False, False),
        (IMPORTED, "192.0.2.7", True, True),
        (UserDefinition(read=(">",)), "192.0.2.7", False, True),
    ],
)
def test_who_may_log_in_as_guest(definition, host, remote_guest, admitted):
    world, outcomes = World(remote_guest=remote_guest), []
    users = world.node.users
    users.put(users.anonymous, "guest", definition, ImportedPassword("guest"), lambda _: None)
    world.clock.run()

    world.node.logins.password(LoginOrigin("amqp", host), "guest", b"guest", outcomes.append)
    world.clock.run()

    assert isinstance(outcomes[0], Identity) == admitted
