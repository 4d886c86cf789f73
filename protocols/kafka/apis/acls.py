"""The ACL calls, refused with the reason.

An ACL can deny, name a host and tell ten operations apart, while a user has three lists of
patterns that hold on every protocol. A translation would grant more or less than was asked.
"""

from __future__ import annotations

from typing import Final, NoReturn

from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.registry import serves
from protocols.kafka.schemas.acls import (
    CREATE_ACLS,
    DELETE_ACLS,
    DESCRIBE_ACLS,
    CreateAclsRequest,
    CreateAclsResponse,
    CreatedAcl,
    DeleteAclsRequest,
    DeleteAclsResponse,
    FilterResult,
)

REASON: Final = (
    "Triwire has no Kafka ACLs. Permissions are each user's read, write and manage patterns, "
    "which hold on every protocol; set them with PUT /v1/users/NAME."
)


def _refuse_creations(request: CreateAclsRequest, code: Code, text: str) -> CreateAclsResponse:
    refusal = CreatedAcl(error_code=code, error_message=text)
    return CreateAclsResponse(results=[refusal] * len(request.creations))


def _refuse_deletions(request: DeleteAclsRequest, code: Code, text: str) -> DeleteAclsResponse:
    refusal = FilterResult(error_code=code, error_message=text)
    return DeleteAclsResponse(filter_results=[refusal] * len(request.filters))


def _no_acls(call: object, request: object) -> NoReturn:
    raise Refused(Code.SECURITY_DISABLED, REASON)


serves(DESCRIBE_ACLS)(_no_acls)
serves(CREATE_ACLS, refuse=_refuse_creations)(_no_acls)
serves(DELETE_ACLS, refuse=_refuse_deletions)(_no_acls)
