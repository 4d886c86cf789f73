"""Log directories, elections and reassignments, where a partition's one replica is its leader.

A request to put a partition where it already is succeeds. Any other is refused.
"""

from collections import defaultdict
from typing import Any, Final

from broker.access import CLUSTER, Right
from broker.errors import BrokerError
from broker.topics import LONG_MAX
from protocols.kafka.addressing import find_partition
from protocols.kafka.broker_configs import LOG_DIR
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import replicas as wire

Result = tuple[Code, str | None]
DONE: Final[Result] = Code.NONE, None


@serves(wire.DESCRIBE_LOG_DIRS)
async def describe_log_dirs(
    call: Call[wire.DescribeLogDirsResponse], request: wire.DescribeLogDirsRequest
) -> wire.DescribeLogDirsResponse:
    client, wanted = call.client, defaultdict[str, set[int]](set)
    client.require(Right.DESCRIBE, CLUSTER, "")
    for it in request.topics or ():
        wanted[it.topic].update(it.partitions)
    topics, spread = [], client.namespace.spread
    for topic in client.namespace.topics.visible(client):
        sizes = [
            wire.PartitionSize(partition_index=it.index, partition_size=it.log.placement.local)
            for it in (topic.partitions if spread is None else spread.partitions_led(topic))
            if request.topics is None or it.index in wanted[topic.name]
        ]
        if sizes:
            topics.append(wire.TopicSizes(name=topic.name, partitions=sizes))
        await call.pace(len(topic.partitions))
    directory = wire.LogDir(log_dir=LOG_DIR, topics=topics)
    if client.may(Right.LIST, CLUSTER, ""):
        usage = client.namespace.node.store.usage()
        directory.total_bytes = min(usage.used + usage.free, LONG_MAX)
        directory.usable_bytes = min(usage.free, LONG_MAX)
    return wire.DescribeLogDirsResponse(results=[directory])


def _refuse_moves(
    request: wire.AlterReplicaLogDirsRequest, code: Code, text: str
) -> wire.AlterReplicaLogDirsResponse:
    return wire.AlterReplicaLogDirsResponse(
        results=[
            _moves(topic.name, dict.fromkeys(topic.partitions, code))
            for directory in request.dirs
            for topic in directory.topics
        ]
    )


@serves(wire.ALTER_REPLICA_LOG_DIRS, refuse=_refuse_moves)
async def alter_replica_log_dirs(
    call: Call[wire.AlterReplicaLogDirsResponse], request: wire.AlterReplicaLogDirsRequest
) -> wire.AlterReplicaLogDirsResponse:
    results = []
    for directory in request.dirs:
        result = DONE if directory.path == LOG_DIR else (Code.LOG_DIR_NOT_FOUND, None)
        for topic in directory.topics:
            work = ((it, _if_managed(call, topic.name, it, result)[0]) for it in topic.partitions)
            codes = dict(await call.each(work))
            results.append(_moves(topic.name, codes))
    return wire.AlterReplicaLogDirsResponse(results=results)


def _moves(name: str, codes: dict[int, Code]) -> wire.TopicMoves:
    moves = [wire.PartitionMove(partition_index=it, error_code=code) for it, code in codes.items()]
    return wire.TopicMoves(topic_name=name, partitions=moves)


@serves(wire.ELECT_LEADERS)
async def elect_leaders(
    call: Call[wire.ElectLeadersResponse], request: wire.ElectLeadersRequest
) -> wire.ElectLeadersResponse:
    """Asked about every partition, Kafka lists only those whose leader changed: here, none."""
    needless = Code.ELECTION_NOT_NEEDED, "the partition's only replica is its leader"
    results = []
    for topic in request.topic_partitions or ():
        elections = []
        for index in topic.partitions:
            await call.pace()
            code, text = _if_managed(call, topic.topic, index, needless)
            elections.append(
                wire.PartitionElection(partition_id=index, error_code=code, error_message=text)
            )
        results.append(wire.TopicElections(topic=topic.topic, partition_result=elections))
    return wire.ElectLeadersResponse(replica_election_results=results)


@serves(wire.ALTER_PARTITION_REASSIGNMENTS)
async def alter_partition_reassignments(
    call: Call[wire.AlterPartitionReassignmentsResponse],
    request: wire.AlterPartitionReassignmentsRequest,
) -> wire.AlterPartitionReassignmentsResponse:
    return wire.AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=request.allow_replication_factor_change,
        responses=[
            wire.TopicReassignments(
                name=topic.name,
                partitions=await call.each(
                    _reassign(call, topic.name, it) for it in topic.partitions
                ),
            )
            for topic in request.topics
        ],
    )


def _reassign(
    call: Call[Any], name: str, target: wire.TargetReplicas
) -> wire.PartitionReassignment:
    result = DONE
    if target.replicas is None:
        result = Code.NO_REASSIGNMENT_IN_PROGRESS, "there is no reassignment to cancel"
    elif target.replicas != (replicas := _replicas(call, name, target.partition_index)):
        text = f"the partition is on brokers {replicas}, and moves only with its shard"
        result = Code.INVALID_REPLICA_ASSIGNMENT, text
    code, why = _if_managed(call, name, target.partition_index, result)
    return wire.PartitionReassignment(
        partition_index=target.partition_index, error_code=code, error_message=why
    )


def _replicas(call: Call[Any], name: str, index: int) -> list[int]:
    topic, spread = call.client.namespace.topics.get(name), call.client.namespace.spread
    if topic is None or spread is None or not 0 <= index < len(topic.shards):
        return [call.node_id]
    owner = spread.assignment(topic.shards[index]).owner
    return [] if owner is None else [owner]


@serves(wire.LIST_PARTITION_REASSIGNMENTS)
def list_partition_reassignments(
    call: Call[wire.ListPartitionReassignmentsResponse],
    request: wire.ListPartitionReassignmentsRequest,
) -> wire.ListPartitionReassignmentsResponse:
    """No reassignment is ever in progress."""
    call.client.require(Right.DESCRIBE, CLUSTER, "")
    return wire.ListPartitionReassignmentsResponse(topics=[])


def _if_managed(call: Call[Any], name: str, index: int, result: Result) -> Result:
    """Return `result`, or the error if the partition is missing or the client may not manage it."""
    try:
        if call.client.may(Right.ALTER, CLUSTER, ""):
            call.client.namespace.topics.find(name).partition(index)
        else:
            find_partition(call.client, Right.MANAGE, name, index)
    except BrokerError as error:
        return code_for(error), reason(error)
    return result
