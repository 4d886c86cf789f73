"""ApiVersions: the registered APIs, and the feature levels that switch on newer protocols."""

from typing import Any, Final

from protocols.kafka.call import Call
from protocols.kafka.codec import Api
from protocols.kafka.codes import Code
from protocols.kafka.registry import handlers, serves
from protocols.kafka.schemas import login as wire

FEATURES: Final = {
    "group.version": 1,  # KIP-848 consumer groups
    "metadata.version": 27,  # 4.1-IV1, by which admin consoles name the release
    "share.version": 1,  # KIP-932 share groups
    "transaction.version": 2,  # KIP-890: a new producer epoch for every transaction
}


def _refuse(request: object, code: Code, text: str) -> wire.ApiVersionsResponse:
    """Include the versions of ApiVersions itself, so that a client that is too new can retry."""
    return wire.ApiVersionsResponse(error_code=code, api_keys=[_range(wire.API_VERSIONS)])


@serves(wire.API_VERSIONS, refuse=_refuse, before_login=True)
def api_versions(
    call: Call[wire.ApiVersionsResponse], request: wire.ApiVersionsRequest
) -> wire.ApiVersionsResponse:
    call.handler.login.greet(call.client_id)
    return wire.ApiVersionsResponse(
        api_keys=[_range(handlers()[key].api) for key in sorted(handlers())],
        supported_features=[
            wire.SupportedFeature(name=name, min_version=level, max_version=level)
            for name, level in FEATURES.items()
        ],
        finalized_features_epoch=0,
        finalized_features=[
            wire.FinalizedFeature(name=name, min_version_level=level, max_version_level=level)
            for name, level in FEATURES.items()
        ],
    )


def _range(api: Api[Any, Any]) -> wire.ApiRange:
    return wire.ApiRange(api_key=api.key, min_version=api.versions[0], max_version=api.versions[-1])
