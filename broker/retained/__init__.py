"""Retained messages: the last one of each subject, kept for later subscribers."""

from broker.retained.count import RetainedCount
from broker.retained.messages import (
    RETAINED_BODY,
    RETAINED_END,
    RETAINED_HEAD,
    Retained,
    RetainedBatch,
    Selection,
)
