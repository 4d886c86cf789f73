"""Roles, users who are not stored, users in several namespaces, and the last admin."""

import gc
import weakref

import pytest

from broker.access import NO_PASSWORD, SUBJECT, Right, UserDefinition, permissions
from broker.errors import Conflict, Denied, Invalid
from broker.shard import Limits


@pytest.fixture
def billing(world):
    world.node.put_namespace(world.users.anonymous, "billing", Limits())
    world.clock.run()


def test_a_change_of_a_role_reaches_a_live_consumer_of_a_user_who_is_not_stored(world):
    world.queue("jobs")
    world.role("base", read=["jobs"])
    world.role("worker", roles=["base"])
    inbox = world.consume("jobs", world.log_in(world.users.external("w1", ["worker"])))
    world.publish("first", key="jobs")

    world.role("base", read=["other"])
    world.publish("second", key="jobs")

    assert inbox.bodies == ["first"]


def test_an_exclusion_in_one_role_beats_a_grant_in_another(world):
    world.role("wide", read=[">"])
    world.role("narrow", read=["!pay/>"])
    ann = world.user(read=["pay/>"], roles=["wide", "narrow"])

    assert [ann.may(Right.READ, SUBJECT, each) for each in ("shop/a", "pay/a")] == [True, False]


def test_ten_thousand_devices_need_one_role_and_leave_nothing_behind(world):
    world.role("device", write=["dev/%u/>"])
    gc.disable()  # as in the server
    try:
        devices = [world.log_in(world.users.external(f"d{n}", ["device"])) for n in range(10_000)]
        own = [each.may(Right.WRITE, SUBJECT, f"dev/{each.user.name}/up") for each in devices]
        first = [each.may(Right.WRITE, SUBJECT, "dev/d0/up") for each in devices]
        users = [weakref.ref(each.user) for each in devices]
        while devices:
            devices.pop().close()
        assert not any(user() for user in users)
    finally:
        gc.enable()

    assert (sum(own), sum(first), world.users.accounts) == (10_000, 1, {})


def test_a_fleets_cached_verdicts_have_one_bound_between_them(world, monkeypatch):
    monkeypatch.setattr(permissions, "CACHED_VERDICTS", 50)
    world.role("device", write=["dev/%u/>"])
    fleet = [world.log_in(world.users.external(f"d{n}", ["device"])) for n in range(10)]

    for number in range(101):
        for device in fleet:
            assert device.may(Right.WRITE, SUBJECT, f"dev/d3/{number}") == (device is fleet[3])

    assert sum(len(device.permissions._verdicts[SUBJECT]) for device in fleet) == 10


def test_a_devices_binding_keeps_its_role_over_a_restart(world):
    world.role("device", read=["dev/%u/>"], manage=["inbox"])
    device = world.log_in(world.users.external("d1", ["device"]))
    world.namespace.exchanges.set_subscriptions(device, world.queue("inbox"), ["dev/>"])
    world.restart()

    world.broadcast("dev/d1/down", "mine")
    world.broadcast("dev/d2/down", "theirs")
    world.users.roles.delete(world.users.anonymous, "device")
    world.broadcast("dev/d1/down", "too late")

    assert world.drain("inbox") == ["mine"]


def test_a_login_with_roles_also_has_the_rights_of_the_stored_user_of_its_name(world):
    bearer = world.users.external("root", ["device"])
    world.user("root", admin=True)

    assert bearer.admin
    assert world.users.by_key(bearer.key) is bearer
    with pytest.raises(Invalid):
        world.users.external("root\0", [])


@pytest.mark.usefixtures("billing")
def test_each_namespace_has_its_own_rules_and_losing_one_closes_its_connections(world):
    home = world.user(read=["a"], namespaces={"billing": {"read": ["b"]}})
    away = world.log_in(home.user, namespace="billing")
    world.acl("allow read topic c")

    readable = [[s for s in "abc" if each.may(Right.READ, SUBJECT, s)] for each in (home, away)]
    world.user(read=["a"])

    assert readable == [["a", "c"], ["b"]]
    assert (home.id in home.namespace.clients, away.namespace.clients) == (True, {})
    with pytest.raises(Denied):
        world.log_in(home.user, namespace="billing")


@pytest.mark.usefixtures("billing")
def test_a_roles_rules_apply_in_its_namespace_or_else_in_its_holders_home(world):
    world.role("reader", read=["r"])
    world.role("tenant", namespace="billing", read=["t"], max_connections=5)
    world.role("small", max_connections=2)
    ann = world.user(roles=["reader", "tenant", "small"])

    assert (ann.namespace.name, ann.user.entered, ann.user.max_connections) == (
        "billing",
        ["billing"],
        2,
    )
    assert all(ann.may(Right.READ, SUBJECT, each) for each in "rt")


@pytest.mark.usefixtures("billing")
def test_a_namespace_that_is_made_again_has_none_of_the_old_rules(world):
    admin = world.users.anonymous
    world.role("tenant", namespace="billing", read=[">"])
    ann = world.user(read=["a"], roles=["tenant"], namespaces={"billing": {"read": [">"]}}).user
    world.client = world.node.namespaces["billing"].caller("http", admin)
    world.acl("allow read topic *")

    world.node.delete_namespace(admin, "billing")
    world.clock.run()
    world.node.put_namespace(admin, "billing", Limits())
    world.restart()

    ann = world.log_in(world.users.by_name[ann.name])
    assert (ann.user.entered, world.users.acls.of("billing")) == (["/"], {})
    assert not ann.may(Right.READ, SUBJECT, "b")


LOSSES = {
    "deletion": lambda world, root: world.users.delete(root, "root"),
    "demotion": lambda world, root: world.user("root", by=root),
    "a changed role": lambda world, root: world.role("admins", by=root),
    "a deleted role": lambda world, root: world.users.roles.delete(root, "admins"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_the_only_admin_keeps_the_right_until_there_is_another(world, loss):
    world.role("admins", admin=True)
    root = world.user("root", roles=["admins"]).user
    world.user("ops:admin", by=root, admin=True)  # who cannot log in to HTTP

    with pytest.raises(Conflict, match="only admin"):
        LOSSES[loss](world, root)
    assert root.admin

    world.user("deputy", by=root, admin=True)
    LOSSES[loss](world, root)
    assert not root.admin


def test_the_only_admin_with_a_password_cannot_remove_it(world):
    def put(by, name, password):
        world.users.put(by, name, UserDefinition(admin=True), password, lambda _: None)
        world.clock.run()
        return world.users.by_name[name]

    root = put(world.users.anonymous, "root", "Secret-123")
    put(root, "deputy", None)
    with pytest.raises(Conflict, match="only admin with a password"):
        put(root, "root", NO_PASSWORD)

    put(root, "deputy", "Secret-123")
    put(root, "root", NO_PASSWORD)
    assert not world.users.find("root").has_password
