"""The PostgreSQL store, which the nodes of a cluster share."""

from broker.store.postgres.store import PostgresStore
