"""Changes to one user that overlap, as they can while a password is being hashed."""

import pytest

from broker.access import UserDefinition
from broker.errors import Conflict
from tests.core.test_access import PASSWORD, put
from tests.core.world import World

READER = UserDefinition(read=("a/>",))


@pytest.fixture
def world():
    world = World()
    put(world, "ann", read=READER.read)
    return world


def test_a_new_password_does_not_bring_back_a_revoked_right(world):
    users, outcomes = world.node.users, []
    users.put(users.anonymous, "ann", READER, PASSWORD, outcomes.append)
    users.put(users.anonymous, "ann", UserDefinition(), None, outcomes.append)
    world.clock.run()
    assert outcomes == [None, None]
    assert users.find("ann").verifiers
    assert users.find("ann").definition.read == ()


def test_a_new_password_does_not_bring_back_a_deleted_user(world):
    users, outcomes = world.node.users, []
    users.put(users.anonymous, "ann", READER, PASSWORD, outcomes.append)
    users.delete(users.anonymous, "ann")
    world.clock.run()
    assert ([type(each) for each in outcomes], users.accounts) == ([Conflict], {})
