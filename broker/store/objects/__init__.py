"""Moves the older entries of logs to an object store, under any other store.

Nothing here is imported unless an object store is in use. docs/storage.md has the format.
"""

from broker.store.objects.audit import Flaw, Inventory, hand_over, mend, reconcile
from broker.store.objects.bucket import Bucket
from broker.store.objects.location import Location, locate
from broker.store.objects.opening import attach
from broker.store.objects.store import TieredStore
