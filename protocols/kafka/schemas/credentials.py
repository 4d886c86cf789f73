"""The APIs that describe and change users' SCRAM credentials."""

from protocols.kafka.codec import Api, Int8, Int16, Int32, Struct


class UserName(Struct):
    name: str


class DescribeUserScramCredentialsRequest(Struct):
    users: list[UserName] | None = None


class CredentialInfo(Struct):
    mechanism: Int8
    iterations: Int32


class DescribedUser(Struct):
    user: str
    error_code: Int16 = 0
    error_message: str | None = None
    credential_infos: list[CredentialInfo] = []


class DescribeUserScramCredentialsResponse(Struct):
    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    results: list[DescribedUser] = []


class Deletion(Struct):
    name: str
    mechanism: Int8


class Upsertion(Struct):
    name: str
    mechanism: Int8
    iterations: Int32
    salt: bytes
    salted_password: bytes


class AlterUserScramCredentialsRequest(Struct):
    deletions: list[Deletion] = []
    upsertions: list[Upsertion] = []


class AlteredUser(Struct):
    user: str
    error_code: Int16 = 0
    error_message: str | None = None


class AlterUserScramCredentialsResponse(Struct):
    throttle_time_ms: Int32 = 0
    results: list[AlteredUser]


DESCRIBE_USER_SCRAM_CREDENTIALS = Api(
    50,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
    versions="0",
    flexible=0,
)
ALTER_USER_SCRAM_CREDENTIALS = Api(
    51,
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    versions="0",
    flexible=0,
)
