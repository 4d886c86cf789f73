import pytest

from tests.topics.logs import Logs


class Spreading(Logs):
    """One node that serves the home shard and all the partition shards."""

    def partition(self, topic="t", index=0):
        """The partition itself, on its shard."""
        found = self.namespace.topics.find(topic)
        return self.namespace.spread.led(found, index)[1] if found.shards else found.partitions[0]

    def mirror(self, topic="t", index=0):
        return self.namespace.topics.find(topic).partitions[index]

    def crash(self):
        for shard in self.node.spreading.shards():
            shard.journal.close()
        super().crash()

    def cut(self, kind=object):
        """Leave calls between shards unanswered, until the function returned is called."""
        network, held = self.node.spreading.network, []

        def hold(request, reply):
            if isinstance(request.call, kind):
                held.append((request, reply))
            else:
                receive(request, reply)

        receive, network.receive = network.receive, hold

        def mend():
            network.receive = receive
            for call in held:
                receive(*call)
            self.clock.run()

        return mend


@pytest.fixture
def world():
    return Spreading(partition_shards=3)
