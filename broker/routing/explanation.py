"""Why a subscription whose pattern matches a subject does not get a message on it."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from broker.routing.binding import Binding
from broker.routing.router import Router

Cause = Literal["exclusion", "reserved", "mesh_off", "forbidden", "off_mesh"]


class Omission(NamedTuple):
    binding: Binding
    cause: Cause
    reason: str
    exclusion: str | None = None  # the pattern, if one is the cause


def omissions(
    router: Router, subject: str, protocol: str, followed: Collection[Binding]
) -> list[Omission]:
    """Explain each match whose destination is reached by none of the bindings `followed`."""
    matched = router.mesh.trie.match(subject)
    reached = {binding.target for binding in followed}
    exclusions = {
        each.target: each.key
        for each in matched
        if each.pattern.excludes and not each.pattern.skips(subject)
    }

    def explain(binding: Binding) -> Omission:
        if exclusion := exclusions.get(binding.target):
            return Omission(binding, "exclusion", f"{exclusion} excludes it", exclusion)
        if binding.pattern.skips(subject):
            return Omission(binding, "reserved", "a first-level wildcard does not match $")
        if not router.shard.settings.mesh and binding.protocol != protocol:
            return Omission(binding, "mesh_off", "the mesh is off, and its protocol is another")
        return Omission(binding, "forbidden", "the user who subscribed may not read the subject")

    passed = (each for each in matched if not each.pattern.excludes and each.target not in reached)
    return [explain(binding) for binding in passed]
