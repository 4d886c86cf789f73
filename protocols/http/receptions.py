"""Which destinations kept a request's messages and which refused them, to explain a 429."""

from collections import Counter
from typing import Final

from broker.messages import Envelope
from broker.node import Client
from broker.queues import Queue, kind_of, outcome_at
from broker.routing import REFUSED, Destination, Route, Tap, Target
from protocols.http.problems import Reception

MOST_NAMED: Final = 3  # in the problem's `detail`


class _Way:
    """One list of destinations, and how many messages have gone to it."""

    def __init__(self, targets: list[Target]) -> None:
        self.targets = targets
        self.sent = 0
        self.limited = [each for each, _ in targets if isinstance(each, Queue) and _limited(each)]


def _limited(queue: Queue) -> bool:
    return queue.policy.max_messages is not None or queue.policy.max_bytes is not None


class Receptions:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._ways: dict[int, _Way] = {}  # the router gives the same list for the same subject
        self._refused = Counter[Destination]()
        self._reasons: dict[Destination, str] = {}

    def publish(self, route: Route, envelope: Envelope) -> int:
        """As `Ingress.publish`. A queue that this message fills must not be taken to refuse it."""
        client = self._client
        targets = client.namespace.router.targets(route, envelope)
        way = self._ways.get(id(targets)) or self._ways.setdefault(id(targets), _Way(targets))
        way.sent += 1
        roomy = {queue for queue in way.limited if not queue.is_full(envelope.size)}
        result = client.ingress.publish(route, envelope)
        for target, options in targets if result & REFUSED else ():
            if target not in roomy or client.shard.refusal:
                fate, reason = outcome_at(target, envelope, options)
                if fate == "refused":
                    self._refused[target] += 1
                    self._reasons.setdefault(target, reason)
        return result

    def report(self) -> list[Reception]:
        """List the destinations, those that refused first."""
        offered = Counter[Destination]()
        for way in self._ways.values():
            offered.update({each: way.sent for each, _ in way.targets if not isinstance(each, Tap)})
        named, hidden = [], Reception("hidden", None)
        for target, count in offered.items():
            refused = self._refused[target]
            if target.seen_by(self._client):
                counts = (count - refused, refused, self._reasons.get(target))
                named.append(Reception(kind_of(target), target.name, *counts))
            else:
                hidden.kept += count - refused
                hidden.refused += refused
        everyone = [*named, hidden] if hidden.kept or hidden.refused else named
        return sorted(everyone, key=lambda each: not each.refused)


def summary(receptions: list[Reception], total: int) -> str:
    refusers = [each for each in receptions if each.refused]
    parts = [_refusal(each, total) for each in refusers[:MOST_NAMED]] or ["a destination refused"]
    if len(refusers) > MOST_NAMED:
        parts.append(f"{len(refusers) - MOST_NAMED} more refused too")
    if any(each.kept for each in receptions):
        parts.append("the copies that were kept stay, so sending again duplicates those")
    return "; ".join(parts)


def _refusal(reception: Reception, total: int) -> str:
    if reception.name is None:
        return f"destinations that you may not see refused {reception.refused} of the copies"
    share = f"{reception.refused} of {total} message(s)"
    return f"{reception.kind} {reception.name!r} refused {share}: {reception.reason}"
