"""Runs one seed: clients work through faults, the cluster heals, and what is stored is checked."""

from collections import Counter, defaultdict

from broker.delivery.consumer import Consumer
from broker.messages import NO_ADDRESS, codecs
from broker.shard import keys
from broker.shard.packing import CONTROL, TRANSACTIONAL, unpack
from broker.shard.shard import partition_shard_name
from broker.shard.tasks import run
from broker.topics.isolation import Marker
from tests.simulation.cluster.clients import GROUP, QUEUE, TOPIC, Clients
from tests.simulation.cluster.cluster import Cluster

FAULTS = 3
BETWEEN_FAULTS_MS = 700
HEALING_MS = 60_000


def simulate(seed):
    """Raises `AssertionError` if a promise is broken. Returns counts of what happened."""
    cluster = Cluster(seed)
    clients = Clients(cluster)
    run(clients.set_up(), lambda _: None)
    _until(cluster, lambda: clients.running, "the clients never began")
    cluster.begin_faults()
    for _ in range(FAULTS):
        cluster.clock.advance(cluster.random.randrange(BETWEEN_FAULTS_MS))
        cluster.strike()
    cluster.clock.advance(BETWEEN_FAULTS_MS)
    cluster.end_faults()
    clients.stopping = True
    _until(cluster, lambda: not clients.running, "a client never got its answer")
    _until(cluster, lambda: clients.attach() or _settled(cluster), "the cluster never settled")
    _check(cluster, clients)
    commits = sum(outcome is True for _, outcome in clients.transactions)
    objects = len(cluster.bucket.names)
    counts = Counter(messages=len(clients.acknowledged), transactions=commits, objects=objects)
    return cluster.faults + counts


def _until(cluster, met, otherwise):
    for _ in range(HEALING_MS // 100):
        if met():
            return
        cluster.clock.advance(100)
    raise AssertionError(otherwise)


def _home(cluster):
    """The namespace at the node that really has it, once that is not paused or cut off."""
    shard = cluster.database.shards["default"]
    for process in cluster.homes():
        namespace = process.node.namespaces["/"]
        if namespace.shard.journal.store.epoch == shard.epoch and shard.claimant.live:
            return namespace
    return None


def _stored(cluster, topic, index):
    """What the database has of a partition's shard, and the id of its log."""
    name = partition_shard_name("default", topic.shards[index])
    return cluster.database.shards[name].contents, topic.log_id(index)


def _end(contents, log):
    return contents.log(log).end


def _settled(cluster):
    """Whether all has been passed on, and no transaction is open."""
    home = _home(cluster)
    if home is None or cluster.clock.now() < cluster.calm_at or not home.shard.journal.idle:
        return False
    topic = home.topics.find(TOPIC)
    return (
        all(each.outbox.landed == each.outbox.end for each in home.home.remotes)
        and all(
            it.last_stable_offset == _end(*_stored(cluster, topic, it.index))
            for it in topic.partitions
        )
        and all(each.feed.idle for each in topic.partitions)
        and not home.shared_groups.named(GROUP)[0].backlog
    )


def _committed(entries):
    """Each committed value with its offset, worked out from the entries alone."""
    found, open_ = [], defaultdict(list)
    for entry in entries:
        if entry.encoding == codecs.MARKER:
            ended = open_.pop(entry.producer, [])
            found += ended if keys.unpack(entry.data, Marker).committed else []
        elif not entry.flags & CONTROL:
            items = [(it.offset, it.message().body.decode()) for it in unpack(entry, NO_ADDRESS)]
            (open_[entry.producer] if entry.flags & TRANSACTIONAL else found).extend(items)
    assert not open_, f"transactions that never end: {dict(open_)}"
    return sorted(found)


def _check(cluster, clients):
    home = _home(cluster)
    topic = home.topics.find(TOPIC)
    stored = [_stored(cluster, topic, index) for index in range(len(topic.shards))]
    logs = [_committed(cluster.bucket.entries(*each)) for each in stored]
    values = Counter(value for log in logs for _, value in log)
    places = {value: (index, offset) for index, log in enumerate(logs) for offset, value in log}
    assert not (doubled := [it for it in values if values[it] > 1]), f"doubled: {doubled}"
    for value, place in clients.acknowledged.items():
        assert value in places, f"lost: {value}"
        assert place in (None, places[value]), f"{value} is at {places[value]}, not {place}"
    for written, outcome in clients.transactions:
        kept = {value in places for value in written}
        assert len(kept) <= 1, f"a part of a transaction: {written}"
        assert outcome is None or kept <= {outcome}, f"{written} should be committed: {outcome}"
    for log in logs:
        _check_order([value for _, value in log], clients)

    queued = _drain(cluster, home)
    assert Counter(queued) == values, (
        f"the mesh differs by {Counter(queued).items() ^ values.items()}"
    )
    for index in range(len(logs)):
        _check_order([value for value in queued if places[value][0] == index], clients, True)
    assert clients.consumed.keys() == values.keys(), "the shared group missed or invented some"
    assert all(it.count(False) <= 1 for it in clients.consumed.values()), "an unmarked redelivery"


def _check_order(values, clients, on_mesh=False):
    """A publisher's acknowledged messages are in its order. One that was not may come late."""
    numbers = defaultdict(list)
    for value in values:
        sender, _, number = value.partition("-")
        if sender != "published":
            numbers[sender].append(int(number))
        elif value in clients.acknowledged:
            # On the mesh, what was published there may overtake what went through the topic.
            numbers[on_mesh and clients.acknowledged[value] is None].append(int(number))
    for sender, each in numbers.items():
        assert each == sorted(each), f"out of order: {sender} {each}"


def _drain(cluster, home):
    """The values in the queue that subscribes to the topic's subject."""
    queue, bodies = home.queues.by_name[QUEUE], []
    client = home.caller("amqp", home.node.users.anonymous)
    expected = queue.ready
    queue.attach(Consumer(client, "drain", lambda it: bodies.append(it.message().body.decode())))
    _until(cluster, lambda: len(bodies) >= expected or home.shard.journal.closed, "it is stuck")
    if len(bodies) < expected:  # the home shard has moved
        _until(cluster, lambda: _home(cluster), "the home shard never came back")
        return _drain(cluster, _home(cluster))
    return bodies
