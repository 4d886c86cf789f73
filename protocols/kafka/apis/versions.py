"""ApiVersions: the registered APIs, and the feature levels that switch on newer protocols."""

from __future__ import annotations

from typing import Final

from protocols.kafka.call import Call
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
    "share.version": 1,  # KIP-932 share groups
    "transaction.version": 2,  # KIP-890: a new producer epoch for every transaction
}


@serves(API_VERSIONS, before_login=True)
def api_versions(
    call: Call[ApiVersionsResponse], request: ApiVersionsRequest
) -> ApiVersionsResponse:
    return ApiVersionsResponse(
        api_keys=[
            ApiRange(api_key=key, min_version=it.api.versions[0], max_version=it.api.versions[-1])
            for key, it in sorted(handlers().items())
        ],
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
