"""Spread topics: partitions that live on a namespace's partition shards, on any of its nodes."""

from broker.spread.calls import LINK_VERSION, Answer, Failure, ListedConnection, QuotaState, Request
from broker.spread.home import Home
from broker.spread.network import Link, Network, Peer, Reply
from broker.spread.outpost import Outpost, outpost_name
from broker.spread.outposts import Outposts
from broker.spread.partition_shard import PartitionShard
from broker.spread.spread import Spread
