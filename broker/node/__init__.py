"""The node, its cluster and its namespaces: the only code that knows all the parts."""

from broker.node.admission import ListenerAddress
from broker.node.client import Client, Socket
from broker.node.cluster import BarrierTimeout, Cluster, NotOwner
from broker.node.connections import close_matching, connections_seen_by
from broker.node.history import KEPT_MS, SAMPLE_MS
from broker.node.migration import migrate_directory
from broker.node.namespace import Namespace
from broker.node.node import DEFAULT_NAMESPACE, NAMESPACE_KIND, Node, StoredNamespace
from broker.node.topology import KafkaGroup, Link, LinkKind, Place, Topology
