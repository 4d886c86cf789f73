"""ApiVersions: the registered APIs, and the feature levels that switch on newer protocols."""

from __future__ import annotations

from typing import Any, Final

from protocols.kafka.call import Call
from protocols.kafka.codec import Api
from protocols.kafka.codes import Code
from protocols.kafka.registry import handlers, serves
from protocols.kafka.schemas.login import (
    API_VERSIONS,
    ApiRange,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeature,
    SupportedFeature,
)

FEATURES: Final = {
    "group.version": 1,  # KIP-848 consumer groups
    "metadata.version": 27,  # 4.1-IV1, by which admin consoles name the release
    "share.version": 1,  # KIP-932 share groups
    "transaction.version": 2,  # KIP-890: a new producer epoch for every transaction
}


def _refuse(request: object, code: Code, text: str) -> ApiVersionsResponse:
    """With the range of ApiVersions itself, so that a client that was too new can try again."""
    return ApiVersionsResponse(error_code=code, api_keys=[_range(API_VERSIONS)])


@serves(API_VERSIONS, refuse=_refuse, before_login=True)
def api_versions(
    call: Call[ApiVersionsResponse], request: ApiVersionsRequest
) -> ApiVersionsResponse:
    call.handler.login.greet(call.client_id)
    return ApiVersionsResponse(
        api_keys=[_range(handlers()[key].api) for key in sorted(handlers())],
        supported_features=[
            SupportedFeature(name=name, min_version=level, max_version=level)
            for name, level in FEATURES.items()
        ],
        finalized_features_epoch=0,
        finalized_features=[
            FinalizedFeature(name=name, min_version_level=level, max_version_level=level)
            for name, level in FEATURES.items()
        ],
    )


def _range(api: Api[Any, Any]) -> ApiRange:
    return ApiRange(api_key=api.key, min_version=api.versions[0], max_version=api.versions[-1])
