"""Policies: settings that are given by name pattern to queues, streams and exchanges."""

from broker.policies.definition import APPLY_TO, PolicyDefinition
from broker.policies.keys import POLICY_KEYS, PolicyKey
from broker.policies.losses import losses_under
from broker.policies.registry import Applied, Policies
