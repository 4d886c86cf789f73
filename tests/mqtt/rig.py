"""The adapter on a fake clock and the memory store, reached through sockets that are only lists."""

from broker.access import UserDefinition
from protocols.listener import Listener
from protocols.mqtt.adapter import MqttAdapter
from protocols.mqtt.settings import MqttSettings
from tests.core.world import World
from tests.mqtt.wire import Clients

PASSWORD = "Secret-123"


class Pipe:
    """Both ends of a connection: a transport to the broker, and a socket to the client."""

    def __init__(self, rig):
        self.rig = rig
        self.unread = bytearray()  # by the client
        self.unsent = bytearray()  # while the broker is not reading
        self.reading = True
        self.closed = False
        self.protocol = rig.adapter.connection(rig.listener)
        self.protocol.connection_made(self)

    def get_extra_info(self, name):
        return ("127.0.0.1", 1) if name in ("peername", "sockname") else None

    def set_write_buffer_limits(self, high):
        pass

    def writelines(self, pieces):
        self.write(b"".join(pieces))

    def write(self, data):
        self.unread += data

    def is_closing(self):
        return self.closed

    def pause_reading(self):
        self.reading = False

    def resume_reading(self):
        self.reading = True
        self.rig.clock.soon(self._deliver)

    def close(self):
        if not self.closed:
            self.closed = True
            self.rig.clock.soon(lambda: self.protocol.connection_lost(None))
            self.rig.pipes.remove(self)

    abort = close

    def shutdown(self, how):
        self.close()
        self.rig.clock.run()

    def sendall(self, data):
        self.unsent += data
        self._deliver()
        if not self.rig.stepping:
            self.rig.clock.run()

    def makefile(self, mode):
        return self

    def read(self, size):
        if not self.rig.stepping:
            self.rig.clock.run()
        assert len(self.unread) >= size or self.closed, "the broker has nothing more to say"
        data = bytes(self.unread[:size])
        del self.unread[:size]
        return data

    def _deliver(self):
        if self.reading and self.unsent and not self.closed:
            data, self.unsent = bytes(self.unsent), bytearray()
            self.protocol.data_received(data)


class Rig(World, Clients):
    """Takes the core's settings and MQTT's alike. Call it to connect a client."""

    def __init__(self, version=5, **settings):
        own = {name: settings.pop(name) for name in list(settings) if name.startswith("mqtt_")}
        self.mqtt_settings = MqttSettings(**own)
        self.listener = Listener("mqtt")
        self.stepping = False  # the clock runs only when the test says
        self.pipes = []
        Clients.__init__(self, None, version)
        World.__init__(self, **settings)

    def _start(self):
        super()._start()
        self.adapter = MqttAdapter(self.node, self.mqtt_settings, "1.2.3")

    def open_socket(self):
        self.pipes.append(Pipe(self))
        return self.pipes[-1]

    def turn(self):
        """Run the one action that is next, or if there is none let a little time pass."""
        if self.clock._soon:
            self.clock._soon.popleft()()
        else:
            self.clock.advance(1)

    def crash(self):
        for pipe in self.pipes:
            pipe.closed = True
        self.pipes = []
        super().crash()

    def user(self, name, **rights):
        """Make or change a user, who may also use `drain`. Returns the login."""
        for right in ("read", "write"):
            rights[right] = (*rights.get(right, ()), "marker/*")
        outcomes, users = [], self.node.users
        password = None if name in users.accounts else PASSWORD
        users.put(users.anonymous, name, UserDefinition(**rights), password, outcomes.append)
        self.clock.run()
        assert outcomes == [None]
        return name, PASSWORD

    def stored_keys(self, *kinds):
        pairs = self.namespace.shard.journal.load((b"", b"\xff"))
        return [key for key, _ in pairs if key.decode("latin-1").startswith(kinds)]
