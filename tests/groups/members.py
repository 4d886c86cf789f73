"""Members of the group "g" that call the core directly."""

from broker.access import User, UserDefinition
from broker.access.profile import merge
from broker.groups.classic import ClassicMembership
from broker.groups.consumer import ConsumerMembership
from broker.groups.membership import MemberIdentity
from broker.groups.modern import JOINING, Heartbeat
from broker.groups.records import ClassicMember, Commit

SESSION_MS = 10_000
REBALANCE_MS = 60_000
RETENTION_MS = 3 * 3_600_000
NON_MEMBER = MemberIdentity()


def group(world, name="g"):
    return world.namespace.groups.find(world.client, name)


def commit(world, offset, identity=NON_MEMBER, topic="t", client=None, **fields):
    """Commit the first partition's offset, and return the error for it, if any."""
    commits = [Commit(topic, 0, offset, **fields)]
    (error,) = world.namespace.groups.commit(client or world.client, "g", identity, commits)
    world.clock.run()
    return error


def committed(world, topic="t"):
    found = "g" in world.namespace.groups and group(world).offsets.committed.get((topic, 0))
    return found.offset if found else None


def user(world, name, **patterns):
    """A client of a user who has these patterns for read, write and manage."""
    account = User(name)
    account.define(
        merge(UserDefinition(**{right: tuple(each) for right, each in patterns.items()}), {})
    )
    return world.namespace.caller("kafka", account)


class Classic:
    """`joined` and `synced` hold the last answers, or None while it waits for one."""

    def __init__(self, world, instance=None, protocols=("range",), client=None):
        self.world, self.instance, self.protocols = world, instance, protocols
        self.client = client
        self.id, self.generation = "", -1
        self.joined = self.synced = None

    @property
    def identity(self):
        return MemberIdentity(self.id, self.generation, self.instance)

    @property
    def group(self):
        return group(self.world).membership

    def joiner(self):
        return ClassicMember(
            id=self.id,
            instance_id=self.instance,
            session_timeout=SESSION_MS,
            rebalance_timeout=REBALANCE_MS,
            protocols=dict.fromkeys(self.protocols, b""),
            topics=frozenset(["t"]),
        )

    def joining(self):
        client = self.client or self.world.client
        return self.world.namespace.groups.joining(client, "g", ClassicMembership)

    def new_member_id(self):
        with self.joining() as membership:
            self.id = membership.new_member_id(self.joiner(), "consumer")
        return self

    def join(self):
        self.joined = None
        with self.joining() as membership:
            membership.join(self.joiner(), "consumer", self._on_join)
        return self

    def sync(self, assignments=None):
        self.synced = None
        self.group.sync(self.identity, assignments or {}, lambda it: setattr(self, "synced", it))
        self.world.clock.run()
        return self

    def heartbeat(self):
        self.group.heartbeat(self.identity)

    def leave(self):
        self.group.leave(self.id, self.instance)
        self.world.clock.run()

    def _on_join(self, outcome):
        self.joined = outcome
        if not isinstance(outcome, Exception):
            self.id, self.generation = outcome.member_id, outcome.generation


class Modern:
    def __init__(self, world, id, instance=None, kind=ConsumerMembership, client=None):
        self.world, self.id, self.instance, self.kind = world, id, instance, kind
        self.client = client
        self.epoch = JOINING
        self.assigned = frozenset()

    @property
    def partitions(self):
        return sorted(index for _, index in self.assigned)

    def join(self, *names, **fields):
        self.epoch, self.assigned = JOINING, frozenset()
        fields = {"rebalance_timeout": 5000, "owned": self.assigned} | fields
        return self.heartbeat(names=frozenset(names), **fields)

    def heartbeat(self, **fields):
        client = self.client or self.world.client
        request = Heartbeat(self.id, **{"epoch": self.epoch, "instance_id": self.instance} | fields)
        with self.world.namespace.groups.joining(client, "g", self.kind) as membership:
            result = membership.heartbeat(client, request)
        self.world.clock.run()
        self.epoch = result.epoch
        self.assigned = self.assigned if result.partitions is None else result.partitions
        return self

    def confirm(self):
        return self.heartbeat(owned=self.assigned)
