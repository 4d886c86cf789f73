"""DescribeUserScramCredentials and AlterUserScramCredentials."""

from collections import Counter
from typing import Final

from broker.access import CLUSTER, Account, Right
from broker.errors import BrokerError
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import credentials as wire

DIGESTS: Final = {1: "sha256", 2: "sha512"}  # by mechanism
CHANGE_WEIGHT: Final = 1000  # each change has every live connection checked again

Change = wire.Deletion | wire.Upsertion


@serves(wire.DESCRIBE_USER_SCRAM_CREDENTIALS)
async def describe(
    call: Call[wire.DescribeUserScramCredentialsResponse],
    request: wire.DescribeUserScramCredentialsRequest,
) -> wire.DescribeUserScramCredentialsResponse:
    accounts = call.client.namespace.node.scram_credentials.visible(call.client)
    asked = Counter([each.name for each in request.users] if request.users else list(accounts))
    results = (_described(name, times, accounts.get(name)) for name, times in asked.items())
    return wire.DescribeUserScramCredentialsResponse(results=await call.each(results))


def _described(name: str, times: int, account: Account | None) -> wire.DescribedUser:
    if times > 1:
        code, text = Code.DUPLICATE_RESOURCE, "the user is named twice in the request"
    elif account is None:
        code, text = Code.RESOURCE_NOT_FOUND, "the user has no SCRAM credential"
    else:
        infos = [
            wire.CredentialInfo(mechanism=number, iterations=account.verifiers[digest].iterations)
            for number, digest in DIGESTS.items()
            if digest in account.verifiers
        ]
        return wire.DescribedUser(user=name, credential_infos=infos)
    return wire.DescribedUser(user=name, error_code=code, error_message=text)


def _by_user(request: wire.AlterUserScramCredentialsRequest) -> dict[str, list[Change]]:
    changes: dict[str, list[Change]] = {}
    for each in request.deletions, request.upsertions:
        for change in each:
            changes.setdefault(change.name, []).append(change)
    return changes


def _refuse(
    request: wire.AlterUserScramCredentialsRequest, code: Code, text: str
) -> wire.AlterUserScramCredentialsResponse:
    names = _by_user(request)
    results = [wire.AlteredUser(user=name, error_code=code, error_message=text) for name in names]
    return wire.AlterUserScramCredentialsResponse(results=results)


@serves(wire.ALTER_USER_SCRAM_CREDENTIALS, refuse=_refuse)
async def alter(
    call: Call[wire.AlterUserScramCredentialsResponse],
    request: wire.AlterUserScramCredentialsRequest,
) -> wire.AlterUserScramCredentialsResponse:
    call.client.require(Right.ALTER, CLUSTER, "")
    work = (_altered(call, name, changes) for name, changes in _by_user(request).items())
    results = await call.each(work, CHANGE_WEIGHT)
    await call.catalogue_durable()
    return wire.AlterUserScramCredentialsResponse(results=results)


def _altered(
    call: Call[wire.AlterUserScramCredentialsResponse], name: str, changes: list[Change]
) -> wire.AlteredUser:
    client, change = call.client, changes[0]
    credentials, digest = client.namespace.node.scram_credentials, DIGESTS.get(change.mechanism)
    try:
        if len(changes) > 1:
            raise Refused(Code.DUPLICATE_RESOURCE, "a request may change a user only once")
        if not name:
            raise Refused(Code.UNACCEPTABLE_CREDENTIAL, "the user's name is empty")
        if digest is None:
            text = f"mechanism {change.mechanism} is not SCRAM-SHA-256 (1) or SCRAM-SHA-512 (2)"
            raise Refused(Code.UNSUPPORTED_SASL_MECHANISM, text)
        if isinstance(change, wire.Deletion):
            credentials.delete(client, name, digest)
        else:
            salting = change.salt, change.iterations, change.salted_password
            credentials.upsert(client, name, digest, *salting)
    except BrokerError as error:
        return wire.AlteredUser(user=name, error_code=code_for(error), error_message=reason(error))
    return wire.AlteredUser(user=name)
