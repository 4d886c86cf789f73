"""The APIs that a connection may call before it has logged in."""

from typing import Annotated

from protocols.kafka.codec import Api, Int16, Int32, Int64, Struct, Tag


class ApiVersionsRequest(Struct):
    client_software_name: Annotated[str, "3+"] = ""
    client_software_version: Annotated[str, "3+"] = ""


class ApiRange(Struct):
    api_key: Int16
    min_version: Int16
    max_version: Int16


class SupportedFeature(Struct):
    name: str
    min_version: Int16
    max_version: Int16


class FinalizedFeature(Struct):
    name: str
    max_version_level: Int16
    min_version_level: Int16


class ApiVersionsResponse(Struct):
    error_code: Int16 = 0
    api_keys: list[ApiRange] = []
    throttle_time_ms: Annotated[Int32, "1+"] = 0
    supported_features: Annotated[list[SupportedFeature], "3+", Tag(0)] = []
    finalized_features_epoch: Annotated[Int64, "3+", Tag(1)] = -1
    finalized_features: Annotated[list[FinalizedFeature], "3+", Tag(2)] = []


class SaslHandshakeRequest(Struct):
    mechanism: str


class SaslHandshakeResponse(Struct):
    error_code: Int16 = 0
    mechanisms: list[str] = []


class SaslAuthenticateRequest(Struct):
    auth_bytes: bytes


class SaslAuthenticateResponse(Struct):
    error_code: Int16 = 0
    error_message: str | None = None
    auth_bytes: bytes = b""
    session_lifetime_ms: Annotated[Int64, "1+"] = 0


SASL_HANDSHAKE = Api(17, SaslHandshakeRequest, SaslHandshakeResponse, versions="0-1")
API_VERSIONS = Api(18, ApiVersionsRequest, ApiVersionsResponse, versions="0-4", flexible=3)
SASL_AUTHENTICATE = Api(
    36, SaslAuthenticateRequest, SaslAuthenticateResponse, versions="0-2", flexible=2
)
