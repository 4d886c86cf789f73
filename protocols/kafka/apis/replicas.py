"""Log directories, elections and reassignments, on a node that holds every partition's one replica.

A request to put a partition where it already is succeeds. Any other is refused.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Final

from broker.access import Right
from broker.errors import BrokerError
from broker.topics import LONG_MAX
from protocols.kafka.addressing import find_partition
from protocols.kafka.broker_configs import LOG_DIR
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import replicas as schema

Verdict = tuple[Code, str | None]
DONE: Final[Verdict] = Code.NONE, None


@serves(schema.DESCRIBE_LOG_DIRS)
async def describe_log_dirs(
    call: Call[schema.DescribeLogDirsResponse], request: schema.DescribeLogDirsRequest
) -> schema.DescribeLogDirsResponse:
    client, wanted = call.client, defaultdict[str, set[int]](set)
    for it in request.topics or ():
        wanted[it.topic].update(it.partitions)
    topics = []
    for topic in client.namespace.topics.visible(client):
        sizes = [
            schema.PartitionSize(partition_index=it.index, partition_size=it.log.size)
            for it in topic.partitions
            if request.topics is None or it.index in wanted[topic.name]
        ]
        if sizes:
            topics.append(schema.TopicSizes(name=topic.name, partitions=sizes))
        await call.pace(len(topic.partitions))
    directory = schema.LogDir(log_dir=LOG_DIR, topics=topics)
    if client.user.admin:
        usage = client.namespace.node.store.usage()
        directory.total_bytes = min(usage.used + usage.free, LONG_MAX)
        directory.usable_bytes = min(usage.free, LONG_MAX)
    return schema.DescribeLogDirsResponse(results=[directory])


def _refuse_moves(
    request: schema.AlterReplicaLogDirsRequest, code: Code, text: str
) -> schema.AlterReplicaLogDirsResponse:
    return schema.AlterReplicaLogDirsResponse(
        results=[
            _moves(topic.name, dict.fromkeys(topic.partitions, code))
            for directory in request.dirs
            for topic in directory.topics
        ]
    )


@serves(schema.ALTER_REPLICA_LOG_DIRS, refuse=_refuse_moves)
async def alter_replica_log_dirs(
    call: Call[schema.AlterReplicaLogDirsResponse], request: schema.AlterReplicaLogDirsRequest
) -> schema.AlterReplicaLogDirsResponse:
    results = []
    for directory in request.dirs:
        verdict = DONE if directory.path == LOG_DIR else (Code.LOG_DIR_NOT_FOUND, None)
        for topic in directory.topics:
            work = ((it, _if_managed(call, topic.name, it, verdict)[0]) for it in topic.partitions)
            codes = dict(await call.each(work))
            results.append(_moves(topic.name, codes))
    return schema.AlterReplicaLogDirsResponse(results=results)


def _moves(name: str, codes: dict[int, Code]) -> schema.TopicMoves:
    moves = [
        schema.PartitionMove(partition_index=it, error_code=code) for it, code in codes.items()
    ]
    return schema.TopicMoves(topic_name=name, partitions=moves)


@serves(schema.ELECT_LEADERS)
async def elect_leaders(
    call: Call[schema.ElectLeadersResponse], request: schema.ElectLeadersRequest
) -> schema.ElectLeadersResponse:
    """Asked about every partition, Kafka lists only those whose leader changed: here, none."""
    needless = Code.ELECTION_NOT_NEEDED, "the partition's only replica is its leader"
    results = []
    for topic in request.topic_partitions or ():
        elections = []
        for index in topic.partitions:
            await call.pace()
            code, text = _if_managed(call, topic.topic, index, needless)
            elections.append(
                schema.PartitionElection(partition_id=index, error_code=code, error_message=text)
            )
        results.append(schema.TopicElections(topic=topic.topic, partition_result=elections))
    return schema.ElectLeadersResponse(replica_election_results=results)


@serves(schema.ALTER_PARTITION_REASSIGNMENTS)
async def alter_partition_reassignments(
    call: Call[schema.AlterPartitionReassignmentsResponse],
    request: schema.AlterPartitionReassignmentsRequest,
) -> schema.AlterPartitionReassignmentsResponse:
    return schema.AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=request.allow_replication_factor_change,
        responses=[
            schema.TopicReassignments(
                name=topic.name,
                partitions=await call.each(
                    _reassign(call, topic.name, it) for it in topic.partitions
                ),
            )
            for topic in request.topics
        ],
    )


def _reassign(
    call: Call[Any], name: str, target: schema.TargetReplicas
) -> schema.PartitionReassignment:
    verdict = DONE
    if target.replicas is None:
        verdict = Code.NO_REASSIGNMENT_IN_PROGRESS, "there is no reassignment to cancel"
    elif target.replicas != [call.node_id]:
        verdict = (
            Code.INVALID_REPLICA_ASSIGNMENT,
            f"every partition here is on broker {call.node_id}",
        )
    code, text = _if_managed(call, name, target.partition_index, verdict)
    return schema.PartitionReassignment(
        partition_index=target.partition_index, error_code=code, error_message=text
    )


@serves(schema.LIST_PARTITION_REASSIGNMENTS)
def list_partition_reassignments(
    call: Call[schema.ListPartitionReassignmentsResponse],
    request: schema.ListPartitionReassignmentsRequest,
) -> schema.ListPartitionReassignmentsResponse:
    """None is ever in progress."""
    return schema.ListPartitionReassignmentsResponse(topics=[])


def _if_managed(call: Call[Any], name: str, index: int, verdict: Verdict) -> Verdict:
    """The verdict, unless the partition is missing or not the client's to manage."""
    try:
        find_partition(call.client, Right.MANAGE, name, index)
    except BrokerError as error:
        return code_for(error), reason(error)
    return verdict
