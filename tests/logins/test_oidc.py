"""A provider's tokens and keys, on a fake clock. The keys are handed over when a test says."""

import hmac
import json
import logging
from base64 import urlsafe_b64encode

import pytest

from broker.access import RoleDefinition
from broker.errors import LoginFailed, Unavailable
from protocols.oidc.keys import (
    REFETCH_BURST,
    REFETCH_MS,
    REFRESH_MS,
    KeyCache,
    ProviderError,
    read_keys,
)
from protocols.oidc.provider import Provider
from tests.logins.provider import AUDIENCE, GROUPS, SigningKey
from tests.logins.rig import LoginRig
from tests.mqtt import wire as mqtt
from tests.mqtt.rig import PASSWORD

ISSUER = "https://id.example.test/realm"
KEY = SigningKey("first")
NOW = 1_800_000_000


class OidcRig(LoginRig):
    def __init__(self, **settings):
        super().__init__(oidc_issuer=ISSUER, **settings)
        self.published, self.fetches, self.hangs = [KEY.jwk()], [], False
        keys = KeyCache(self.clock, self._fetch)
        self.node.logins.provider = Provider(self.settings, self.clock, keys)
        own = ("dev/%u/>",)
        self.role("device", read=own, write=own)

    def role(self, name, **fields):
        self.node.users.roles.put(self.node.users.anonymous, name, RoleDefinition(**fields))

    def _fetch(self, done):
        self.fetches.append(done)
        if not self.hangs:
            self.clock.soon(lambda: done(read_keys({"keys": self.published}, "the test")))

    def outcome(self, token):
        [outcome] = self.ask("", token)
        return outcome


def token(key=KEY, header=None, **claims):
    usual = {"iss": ISSUER, "aud": AUDIENCE, "exp": NOW + 3600, "sub": "ann", "roles": ["device"]}
    return key.sign(usual | {"groups": GROUPS} | claims, **header or {})


def forged(header, secret):
    def part(data):
        return urlsafe_b64encode(data).rstrip(b"=")

    signed = part(json.dumps(header).encode()) + b"." + token().split(".")[1].encode()
    return (signed + b"." + part(secret and hmac.digest(secret, signed, "sha256"))).decode()


@pytest.fixture
def rig():
    return OidcRig()


def test_an_issuer_ends_open_access(rig):
    assert not rig.gets_in("guest", "guest")
    with pytest.raises(LoginFailed):
        rig.node.logins.anonymous()


@pytest.mark.parametrize("algorithm", ["RS256", "PS512", "ES256", "ES384", "EdDSA"])
def test_a_token_gives_a_name_roles_and_an_end_with_no_user_stored(rig, algorithm):
    key = SigningKey("only", algorithm)
    rig.published = [{"kty": "oct", "k": "c2VjcmV0"}, {"kty": "RSA"}, 7, KEY.jwk(), key.jwk()]

    user, expires_at = rig.outcome(token(key, roles=["device", "unheard-of", "\ud800"]))

    assert (user.name, user.roles, expires_at) == ("ann", ("device",), (NOW + 3600) * 1000)
    assert rig.node.users.by_key(user.key) is user
    assert not rig.node.users.accounts


REFUSED = {
    "is not from https://id.example.test/realm": token(iss=ISSUER[:-1]),
    "(oidc_issuer)": token(SigningKey("theirs"), iss="https://other.example.test"),
    "is not for the audience 'triwire'": token(aud=["account"]),
    "has no claim 'aud'": token(aud=None),
    "has no claim 'exp'": token(exp=None),
    "expired 5 s ago": token(exp=NOW - 5),
    "expired 0 s ago": token(exp=NOW),
    "no date in the claim 'exp'": token(exp=float("inf")),
    "has no date": token(exp=str(NOW + 60)),
    "is not valid yet": token(nbf=NOW + 61),
    "no name in the claim 'sub'": token(sub=""),
    "(oidc_user_claim)": token(sub=["ann"]),
    "has 300 bytes": token(sub="a" * 300),
    "(oidc_roles_claim)": token(roles={"admin": True}),
    "has 1001 roles": token(roles=["r"] * 1001),
    "the limit is 32768": token(groups=GROUPS * 20),
    "has a wrong signature": token(SigningKey("first")),
    "names the unknown key 'second'": token(SigningKey("second")),
    "is signed with 'none'": forged({"alg": "none", "kid": "first"}, b""),
    "is signed with 'HS256'": forged({"alg": "HS256"}, json.dumps(KEY.jwk()).encode()),
    "is signed with \"['ES256']\"": forged({"alg": ["ES256"]}, b"x"),
    "not a well-formed JWT": "eyJhbGciOiJFUzI1.e30.e30",
}


@pytest.mark.parametrize("why", REFUSED)
def test_a_bad_token_is_refused_with_the_reason(rig, caplog, why):
    caplog.set_level(logging.INFO)

    refusal = rig.outcome(REFUSED[why])

    assert isinstance(refusal, LoginFailed) and why in str(refusal)
    assert "login failed" in caplog.text and REFUSED[why][-30:] not in caplog.text


def test_a_token_that_was_taken_is_refused_once_it_has_expired(rig):
    brief = token(exp=NOW + 60)
    assert rig.gets_in("", brief)

    rig.clock.advance(60_000)

    assert not rig.gets_in("", brief)


def test_a_key_for_encryption_or_a_weak_one_signs_nothing():
    for member in KEY.jwk(use="enc"), SigningKey("weak", "RS256", 1024).jwk():
        with pytest.raises(ProviderError, match="no public key for signatures"):
            read_keys({"keys": [member]}, "the test")


def test_a_token_that_names_no_key_is_tried_with_each(rig):
    rig.published = [SigningKey("p384", "ES384").jwk(), SigningKey("other").jwk(), KEY.jwk()]

    assert rig.outcome(token(header={"kid": None})).user.name == "ann"


@pytest.mark.parametrize(
    ("path", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["device"]}}),
        ("resource_access.a.b.roles", {"resource_access": {"a.b": {"roles": ["device"]}}}),
        ("https://example.test/roles", {"https://example.test/roles": ["device"]}),
        ("scope", {"scope": "openid device"}),
    ],
)
def test_the_name_and_roles_are_read_from_the_claims_that_are_set(path, claims):
    rig = OidcRig(oidc_user_claim="email", oidc_roles_claim=path)

    user, _ = rig.outcome(token(email="ann@example.test", roles=None, **claims))

    assert (user.name, user.roles) == ("ann@example.test", ("device",))


def test_a_stored_user_adds_its_rights_but_an_admin_with_a_password_cannot_be_named(rig):
    rig.role("reader", read=(">",))
    rig.put("ann", PASSWORD, roles=("reader",))
    rig.put("root", PASSWORD, admin=True)

    assert set(rig.outcome(token()).user.roles) == {"reader", "device"}
    assert "is an admin with a password" in str(rig.outcome(token(sub="root")))


def test_the_brokers_own_tokens_and_passwords_still_work(rig):
    rig.put("bob", PASSWORD)
    own, _ = rig.node.logins.issue_token(rig.node.users.by_name["bob"], 60_000)

    assert rig.outcome(own).user.name == "bob"
    assert rig.gets_in("bob", PASSWORD)
    assert not rig.fetches


def test_a_new_key_is_fetched_for_its_first_token_and_a_withdrawn_one_stops(rig):
    second = SigningKey("second")
    first = token()
    assert all(rig.gets_in("", token()) for _ in range(5)) and rig.gets_in("", first)
    assert len(rig.fetches) == 1

    rig.published = [KEY.jwk(), second.jwk()]
    assert rig.gets_in("", token(second)) and rig.gets_in("", first)

    rig.published = [second.jwk()]
    rig.clock.advance(REFRESH_MS)
    assert (rig.gets_in("", first), rig.gets_in("", token(second))) == (False, True)


def test_unknown_keys_cause_few_fetches_and_rotation_still_works(rig):
    second = SigningKey("second")
    assert not any(rig.gets_in("", token(header={"kid": str(each)})) for each in range(50))
    assert len(rig.fetches) == REFETCH_BURST

    rig.published = [second.jwk()]
    rig.clock.advance(REFETCH_MS)

    assert rig.gets_in("", token(second))


def test_a_provider_that_hangs_holds_up_only_the_tokens_that_need_it(rig, caplog):
    rig.put("bob", PASSWORD)
    assert rig.gets_in("", token())
    rig.hangs, unknown = True, token(SigningKey("second"))

    waiting = [rig.ask("", unknown) for _ in range(20)]

    assert rig.gets_in("", token()) and rig.gets_in("bob", PASSWORD)
    assert not any(waiting) and len(rig.fetches) == 2
    rig.fetches[-1](ProviderError("it did not answer"))
    rig.clock.run()
    assert all(isinstance(each, Unavailable) and "not answer" in str(each) for [each] in waiting)
    assert rig.gets_in("", token()), "the keys at hand stay in use"
    assert len(caplog.records) == 2


def test_a_provider_that_was_down_is_asked_again_unprompted(rig):
    rig.hangs = True
    rig.node.logins.provider.fetch_keys()
    rig.fetches[-1](ProviderError("it is down"))
    rig.hangs = False

    rig.clock.advance(REFETCH_MS)

    assert len(rig.fetches) == 2
    assert rig.gets_in("", token()) and len(rig.fetches) == 2


def test_a_device_is_disconnected_when_its_token_expires(rig):
    device = rig(login=("anything", token(exp=NOW + 60)))

    rig.clock.advance(59_999)
    device.ping()
    rig.clock.advance(1)

    assert device.expect(mqtt.DISCONNECT).reason == 0xA0


def test_devices_need_one_role_and_no_stored_user(rig):
    names = [f"device-{number}" for number in range(50)]
    devices = {name: rig(name, login=(name, token(sub=name))) for name in names}
    for device in devices.values():
        device.subscribe("dev/#")

    for name, neighbour in zip(names, [*names[1:], names[0]], strict=True):
        device = devices[name]
        device.send(device.publish_packet(f"dev/{neighbour}/up", b"theirs", qos=1, id=1))
        assert device.expect(mqtt.PUBACK).reason == 0x87
        device.publish(f"dev/{name}/up", b"own")
        assert device.expect(mqtt.PUBLISH).topic == f"dev/{name}/up"

    assert not any(pipe.unread for pipe in rig.pipes)
    assert not rig.node.users.accounts
