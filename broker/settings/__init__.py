"""The core's settings, and how any setting is declared."""

from broker.settings.core import MOST_PARTITION_SHARDS, CoreSettings
from broker.settings.declaration import HOUR, KB, MB, MINUTE, SECOND, Unit, setting
