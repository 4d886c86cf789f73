"""A node on a fake clock, and short ways to define its users and to log in."""

from broker.access import LoginOrigin, UserDefinition
from tests.mqtt.rig import Rig


class LoginRig(Rig):
    def put(self, name, password, **fields):
        outcomes, users = [], self.node.users
        users.put(users.anonymous, name, UserDefinition(**fields), password, outcomes.append)
        self.clock.run()
        assert outcomes == [None]
        return users.find(name)

    def ask(self, name, password, host="192.0.2.1", client_id=""):
        """A list that gets the login's outcome, once there is one."""
        outcomes, origin = [], LoginOrigin("mqtt", host)
        log_in = self.node.logins.password
        self.attempt = log_in(origin, name, password.encode(), outcomes.append, client_id)
        self.clock.run()
        return outcomes

    def gets_in(self, name, password):
        [outcome] = self.ask(name, password)
        return not isinstance(outcome, Exception)
