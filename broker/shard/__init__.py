"""One journal with its logs, ids, clock and counters: what every stored thing is built on."""

from broker.shard.delayed import DelayedMessage, peek_delayed
from broker.shard.delays import DELAY_KIND, SCRATCH_KIND, Delays, served
from broker.shard.formats import FORMAT_KEY, UNFINISHED_KEY, check_format
from broker.shard.journal import READS, Action, Journal, Semaphore
from broker.shard.log import PAGE_BYTES, PAGE_LIMIT_BYTES, Cache, ColdReadFailed, Failed, Log
from broker.shard.packing import (
    CONTROL,
    ROUTED,
    TRANSACTIONAL,
    pack_rows,
    splitters,
    unpack,
    unpack_rows,
)
from broker.shard.pager import Pager, PageReader
from broker.shard.quotas import Limits, Rate
from broker.shard.shard import INDEX_BITS, RUNNING_KEY, SHARD_COUNT_KEY, Shard, partition_shard_name
from broker.shard.tasks import (
    Future,
    Sliced,
    Task,
    committed,
    find,
    in_slices,
    obtained,
    page,
    pause,
    run,
)
