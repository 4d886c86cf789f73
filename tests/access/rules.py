"""A node with short ways to define users, roles and ACLs."""

import msgspec

from broker.access import Acl, RoleDefinition, UserDefinition
from tests.core.world import World


class Guarded(World):
    @property
    def users(self):
        return self.node.users

    def user(self, name="ann", by=None, **fields):
        """Make or replace a user, and return a connection of theirs."""
        outcomes, definition = [], msgspec.convert(fields, UserDefinition)
        self.users.put(by or self.users.anonymous, name, definition, None, outcomes.append)
        self.clock.run()
        assert outcomes == [None]
        return self.log_in(self.users.by_name[name])

    def log_in(self, user, client_id="test", host="127.0.0.1", namespace=None):
        client = self.node.connect("mqtt", (host, 1), client_id, user, namespace, lambda _: None)
        client.drop = lambda _: client.close()
        return client

    def role(self, name, by=None, **fields):
        definition = msgspec.convert(fields, RoleDefinition)
        self.users.roles.put(by or self.users.anonymous, name, definition)
        self.clock.run()

    def acl(self, text, principal="User:ann", **fields):
        """Add an ACL written as `allow read topic orders`, and return its id."""
        words = dict(
            zip(("permission", "operation", "resource_type", "name"), text.split(), strict=True)
        )
        acl = Acl(principal=principal, **words, **fields)
        self.users.acls.add(self.client, [acl])
        self.clock.run()
        return acl.identifier()

    def subscribed(self, client, *patterns):
        """A queue that gathers what the patterns match, under a client's rights."""
        queue = self.queue(f"inbox{len(self.namespace.queues.by_name)}")
        for text in patterns:
            pattern = self.namespace.exchanges.get("amq.mesh").pattern(text)
            self.namespace.router.check_subscriber(client, pattern)
            self.namespace.router.subscribe(queue, pattern, client.key, "mqtt")
        return queue
