"""Apache Kafka 4 from Maven Central: one KRaft node, and its command-line tools."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from compat import toolchains
from compat.peers.process import HOST, START_SECONDS, accepts, free_ports, running

CLUSTER_ID = "dHJpd2lyZS1jb21wYXQtMQ"
# What a single node needs. Everything else is on Kafka's defaults.
ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}
# Triwire's defaults where they differ, and small internal topics, which are quicker to make.
LIKE_TRIWIRE = {
    "num.partitions": 3,
    "message.max.bytes": 10 * 1024 * 1024,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "log.cleaner.dedupe.buffer.size": 8 * 1024 * 1024,
}
# Starting quickly matters more to a short-lived JVM than its top speed.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m")
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
TOOLS = {
    "acls": "org.apache.kafka.tools.AclCommand",
    "broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
    "cluster": "org.apache.kafka.tools.ClusterTool",
    "configs": "kafka.admin.ConfigCommand",
    "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "console-share-consumer": "org.apache.kafka.tools.consumer.ConsoleShareConsumer",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "org.apache.kafka.tools.ConsumerPerformance",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "features": "org.apache.kafka.tools.FeatureCommand",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "groups": "org.apache.kafka.tools.GroupsCommand",
    "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
    "reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "share-groups": "org.apache.kafka.tools.consumer.group.ShareGroupCommand",
    "storage": "kafka.tools.StorageTool",
    "topics": "org.apache.kafka.tools.TopicCommand",
    "transactions": "org.apache.kafka.tools.TransactionsCommand",
}


def install() -> str:
    """Return the class path of the broker, the clients and the tools."""
    return toolchains.maven(Path(__file__).with_name("kafka_jars"))


def tool_command(name: str, *arguments, jvm=()) -> list[str]:
    """The command that Kafka's own `kafka-NAME.sh` runs."""
    return ["java", *QUICK_JVM, *jvm, QUIET, "-cp", install(), TOOLS[name], *map(str, arguments)]


def tool(name: str, *arguments, stdin: str = "", jvm=()) -> str:
    """Run a tool to its end and return its standard output. It must exit with status 0."""
    ended = subprocess.run(
        tool_command(name, *arguments, jvm=jvm),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=START_SECONDS,
    )
    if ended.returncode:
        raise RuntimeError(f"kafka-{name} failed:\n{ended.stdout}{ended.stderr}")
    return ended.stdout


@contextmanager
def start(directory: Path, config=LIKE_TRIWIRE, jvm=QUICK_JVM):
    port, controller = free_ports(2)
    place = {
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
        "controller.quorum.voters": f"1@{HOST}:{controller}",
        "log.dirs": directory / "kafka-data",
    }
    properties = directory / "server.properties"
    properties.write_text("".join(f"{k}={v}\n" for k, v in (ONE_NODE | place | config).items()))
    tool("storage", "format", "--cluster-id", CLUSTER_ID, "--config", properties)
    command = ["java", *jvm, QUIET, "-cp", install(), "kafka.Kafka", properties]
    log_file = directory / "kafka.log"
    with running(command, log_file, lambda: accepts(port), kafka=f"{HOST}:{port}") as peer:
        yield peer
