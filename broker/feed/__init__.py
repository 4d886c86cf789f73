"""The mesh feed, which publishes a topic's records to the subscribers of its subject."""

from broker.feed.feed import Feeds
