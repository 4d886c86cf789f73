"""Routing, while policies and operator policies are set and cleared."""

from compat.amqp.conversations.routing import Routing

# Keys that make a policy pass over a classic queue, and one that does not.
OTHER_KEYS = [{"delivery-limit": 2}, {"max-age": "1D"}, {"queue-version": 2}]


class RoutingWithPolicies(Routing):
    def __init__(self, amqp, api, seed, prefix):
        """`api` is a client of the broker's management API."""
        super().__init__(amqp, seed, prefix)
        self.api = api
        self.prefix = prefix
        # RabbitMQ applies a new limit under the old overflow, so they change only on empty queues.
        self.changes_overflow = bool(seed % 2)
        self.priorities = self.chance.sample(range(-100, 100), 200)  # RabbitMQ has no rule for ties

    def actions(self):
        return super().actions() | {self.set_policy: 9, self.clear_policy: 2, self.fill: 8}

    def path(self, operator):
        kind = "operator-policies" if operator else "policies"
        return f"/api/{kind}/%2F/{self.prefix}-{self.pick('ab')}"

    def definition(self, operator):
        limit = {"max-length": self.pick([1, 2, 5])}
        overflow = {"overflow": self.pick(["drop-head", "reject-publish", "reject-publish-dlx"])}
        choices = [limit, limit | overflow, overflow] if self.changes_overflow else [limit]
        if not operator:
            dead = {"dead-letter-exchange": "", "dead-letter-routing-key": self.dead}
            choices += [dead, dead | limit, limit | {"alternate-exchange": self.exchanges[1]}]
        return self.pick(choices) | (self.pick(OTHER_KEYS) if self.chance.random() < 0.2 else {})

    def set_policy(self):
        operator = self.chance.random() < 0.3
        policy = {
            "pattern": self.prefix + self.pick(["-[qx]", "-[qx][02]", "-q(?!1)", "-(q3|x3)$"]),
            "apply-to": self.pick(["all", "all", "queues", "classic_queues", "exchanges"]),
            "priority": self.priorities.pop(),
            "definition": self.definition(operator),
        }
        return self.change("PUT", self.path(operator), policy)

    def clear_policy(self):
        return self.change("DELETE", self.path(self.chance.random() < 0.3))

    def fill(self):
        queue = self.pick(self.queues)
        self.amqp.publish(queue, *(str(self.chance.random()) for _ in range(3)), delivery_mode=1)

    def change(self, *request):
        """RabbitMQ's queues hear of a change after it has answered, but before the next request."""
        for queue in self.queues if self.changes_overflow else ():
            self.amqp.channel.queue_purge(queue)
        return self.api.ask(*request).status, [self.amqp.ready(queue) for queue in self.queues]
