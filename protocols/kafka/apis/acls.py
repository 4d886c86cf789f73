"""The ACL calls, refused with the reason.

An ACL can deny, name a host and tell ten operations apart, while a user has three lists of
patterns that hold on every protocol. A translation would grant more or less than was asked.
"""

from typing import Final, NoReturn

from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.registry import serves
from protocols.kafka.schemas import acls as wire

REASON: Final = (
    "Triwire has no Kafka ACLs. Permissions are each user's read, write and manage patterns, "
    "which hold on every protocol; set them with PUT /v1/users/NAME."
)


def _refuse_creations(
    request: wire.CreateAclsRequest, code: Code, text: str
) -> wire.CreateAclsResponse:
    refusal = wire.CreatedAcl(error_code=code, error_message=text)
    return wire.CreateAclsResponse(results=[refusal] * len(request.creations))


def _refuse_deletions(
    request: wire.DeleteAclsRequest, code: Code, text: str
) -> wire.DeleteAclsResponse:
    refusal = wire.FilterResult(error_code=code, error_message=text)
    return wire.DeleteAclsResponse(filter_results=[refusal] * len(request.filters))


def _no_acls(call: object, request: object) -> NoReturn:
    raise Refused(Code.SECURITY_DISABLED, REASON)


serves(wire.DESCRIBE_ACLS)(_no_acls)
serves(wire.CREATE_ACLS, refuse=_refuse_creations)(_no_acls)
serves(wire.DELETE_ACLS, refuse=_refuse_deletions)(_no_acls)
