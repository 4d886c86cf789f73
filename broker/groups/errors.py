"""Why a group refuses a request. Members act on the reason, so each has Kafka's name for it."""

from broker.errors import Conflict, Invalid


class InvalidSessionTimeout(Invalid):
    """A member asks for a session timeout outside the broker's range."""


class InvalidRegularExpression(Invalid):
    """A subscription is not in RE2's syntax, or is over a limit."""


class UnsupportedAssignor(Invalid):
    """The broker has no assignor of that name."""


class OffsetMetadataTooLarge(Invalid):
    """The text committed with an offset is over its limit."""


class GroupError(Conflict):
    """A request does not fit the state that its group is in."""


class InconsistentGroupProtocol(GroupError):
    """A joining member has no protocol in common with the group."""


class NonEmptyGroup(GroupError):
    """This can be done only while the group has no members."""


class GroupSubscribedToTopic(GroupError):
    """The members still need the offsets of that topic."""


class UnknownMemberId(GroupError):
    """The member has left or timed out. It must join as a new one."""


class RebalanceInProgress(GroupError):
    """The member must join again."""


class IllegalGeneration(GroupError):
    """The member has missed a rebalance, and its partitions may be another's."""


class StaleMemberEpoch(GroupError):
    """The member should try again once a heartbeat has told it its epoch."""


class FencedMemberEpoch(GroupError):
    """The member must give up its partitions and join again."""


class FencedInstanceId(GroupError):
    """A newer process has joined with this static member's instance id."""


class UnreleasedInstanceId(GroupError):
    """An older process still uses this instance id."""


class InvalidRecordState(GroupError):
    """A share consumer acknowledges a record that it has not acquired."""
