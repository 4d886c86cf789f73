"""Where a message on a subject would go, what each destination would do, and what is left out."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from broker.access import SUBJECT, Right
from broker.messages import KAFKA, MESH, Address, Envelope, Message, dots_to_slashes, wrap
from broker.node import Client
from broker.queues import Fate, Outcome, kind_of, outcome_at
from broker.routing import TOPIC, Binding, Cause, Omission, Tap, omissions
from protocols.http.call import Call
from protocols.http.declarations import Text
from protocols.http.operation import Routes
from protocols.http.problems import about
from protocols.http.routes.exchanges import BindingView, binding_view

route = Routes("Routing")


class Question(Struct):
    subject: Text
    protocol: Annotated[
        Literal["kafka", "amqp", "mqtt", "http"],
        Meta(description="The publisher's. Kafka's produces to the topic of the dotted subject."),
    ] = "http"


class DestinationView(BindingView):
    """A binding that the message would follow, and what its destination would do with it now."""

    outcome: Fate
    reason: str | None


class OmissionView(BindingView):
    """A pattern that matches, but would not get the message. `exclusion` is any that stops it."""

    cause: Cause
    reason: str
    exclusion: str | None


class Explanation(Struct):
    """A destination is listed for each of its patterns that match, and gets one copy.

    `hidden` counts the further destinations that the user may not see.
    """

    subject: str
    destinations: list[DestinationView]
    excluded: list[OmissionView]
    hidden: int
    notes: list[str]


@route("GET /v1/route")
async def explain_route(call: Call, query: Question) -> Explanation:
    """Where would a message on this subject go, and by which pattern? Nothing is sent."""
    client, router, subject = call.client, call.client.namespace.router, query.subject
    with about("subject"):
        followed = router.explain(client, subject, query.protocol)
    left_out = omissions(router, subject, query.protocol, followed)
    followed = [each for each in followed if not isinstance(each.target, Tap)]
    notes = []
    topic = client.namespace.topics.get(dots_to_slashes(subject))
    if topic is not None and topic.publishes == "none":
        note = f"Kafka records produced to topic {topic.name!r} stay off the mesh (mesh.subject)"
        notes += [note] if topic.seen_by(client) else []
        if query.protocol == KAFKA:
            why = "the topic's mesh.subject is none"
            left_out += [Omission(b, "off_mesh", why) for b in followed if b.target is not topic]
            followed = [each for each in followed if each.target is topic]
    hidden = {each.target for each in followed if not each.target.seen_by(client)}
    if not client.may(Right.WRITE, SUBJECT, subject):
        notes.append("you may not publish on this subject yourself")
    probe = wrap(Message(b" "), Address(MESH, subject), call.node.clock.now())
    seen = sorted((each for each in followed if each.target not in hidden), key=_order)
    return Explanation(
        subject,
        await call.each(_destination(each, probe, query.protocol) for each in seen),
        await call.each(_omission(each) for each in _visible(client, left_out)),
        len(hidden),
        notes,
    )


def _order(binding: Binding) -> tuple[str, str]:
    return kind_of(binding.target), binding.target.name


def _visible(client: Client, left_out: list[Omission]) -> list[Omission]:
    seen = (each for each in left_out if each.binding.target.seen_by(client))
    return sorted(seen, key=lambda each: _order(each.binding))


def _destination(binding: Binding, probe: Envelope, protocol: str) -> DestinationView:
    target = binding.target
    outcome = outcome_at(target, probe, replace(binding.options, captured=target.kind == TOPIC))
    if protocol == KAFKA and outcome.fate == "refused" and target.kind != TOPIC:
        outcome = Outcome("waits", f"{outcome.reason}; it catches up from the topic")
    view = asdict(binding_view(binding))
    return DestinationView(**view, outcome=outcome.fate, reason=outcome.reason or None)


def _omission(omission: Omission) -> OmissionView:
    binding, cause, reason, exclusion = omission
    view = asdict(binding_view(binding))
    return OmissionView(**view, cause=cause, reason=reason, exclusion=exclusion)
