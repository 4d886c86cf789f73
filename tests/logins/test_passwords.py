"""The password policy, and the hashes of other brokers."""

import hashlib
import subprocess
from base64 import b64encode

import pytest

from broker.access import NO_PASSWORD, ImportedPassword, mosquitto_hash, rabbitmq_hash
from broker.errors import Invalid
from compat.peers import mosquitto
from tests.logins.rig import LoginRig

OLD = "old pässword"
SALT = b"\x90\x8d\xc6\x0a"


def base64(data):
    return b64encode(data).decode()


def from_rabbitmq(digest, password=OLD):
    return base64(SALT + hashlib.new(digest, SALT + password.encode()).digest())


PBKDF2 = hashlib.pbkdf2_hmac("sha512", OLD.encode(), SALT * 3, 101)
SALTED = hashlib.sha512(OLD.encode() + SALT * 3).digest()
HASHES = {
    "sha256": rabbitmq_hash(from_rabbitmq("sha256"), "rabbit_password_hashing_sha256"),
    "sha512": rabbitmq_hash(from_rabbitmq("sha512"), "rabbit_password_hashing_sha512"),
    "md5, unnamed": rabbitmq_hash(from_rabbitmq("md5")),
    "$6$": mosquitto_hash(f"$6${base64(SALT * 3)}${base64(SALTED)}"),
    "$7$": mosquitto_hash(f"$7$101${base64(SALT * 3)}${base64(PBKDF2)}"),
}


@pytest.mark.parametrize(
    ("password", "policies"),
    [
        ("Secret-123", "strict standard off"),
        ("0123456789abcdef" * 2, "standard off"),
        ("-" + "Ab1_" * 10, "standard off"),
        ("a" * 24, "standard off"),
        ("€" * 1024, "standard off"),
        ("a" * 23, "off"),
        ("Ab1_" * 256 + "x", "off"),
        ("guest", "off"),
        ("a" * 20_000, ""),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("policy", ["strict", "standard", "off"])
def test_each_policy_takes_the_passwords_that_it_says(policy, password, policies):
    rig = LoginRig(password_policy=policy)

    if policy in policies:
        rig.put("ann", password)
        assert rig.gets_in("ann", password)
        assert not rig.gets_in("ann", password[:-1])
    else:
        with pytest.raises(Invalid, match="a password must"):
            rig.put("ann", password)


def test_an_imported_password_is_exempt():
    rig = LoginRig(password_policy="strict")

    rig.put("ann", ImportedPassword("ann"))

    assert rig.gets_in("ann", "ann")


@pytest.mark.parametrize("imported", HASHES.values(), ids=HASHES)
def test_an_imported_hash_logs_in_and_is_replaced_by_that_login(rig, imported):
    rig.put("ann", imported)
    rig.restart()
    assert not rig.gets_in("ann", OLD + "x")
    assert rig.node.users.find("ann").imported == imported

    assert rig.gets_in("ann", OLD)

    rig.restart()
    assert set(rig.node.users.find("ann").verifiers) == {"sha256", "sha512"}
    assert not any(imported.hash in value for _, value in rig.node.catalogue.load((b"", b"\xff")))
    assert rig.gets_in("ann", OLD)


def test_a_fleet_that_shares_an_imported_hash_gets_in_all_at_once(rig):
    rig.put("ann", HASHES["$7$"])
    run, rig.clock.run = rig.clock.run, lambda: None

    fleet = [rig.ask("ann", OLD) for _ in range(10)]
    run()

    assert {each.user.name for [each] in fleet} == {"ann"}


def test_importing_a_hash_again_changes_nothing_and_another_is_a_new_password(rig):
    rig.put("ann", HASHES["sha256"])
    assert rig.gets_in("ann", OLD)
    replaced = rig.node.users.find("ann")

    assert rig.put("ann", HASHES["sha256"]) == replaced

    rig.put("ann", rabbitmq_hash(from_rabbitmq("sha256", "newer")))
    assert (rig.gets_in("ann", OLD), rig.gets_in("ann", "newer")) == (False, True)


def test_a_new_password_or_none_ends_an_imported_hash(rig):
    for password in "Secret-123", NO_PASSWORD:
        rig.put("ann", HASHES["sha256"])
        assert rig.put("ann", password).has_password == (password is not NO_PASSWORD)
        assert not rig.gets_in("ann", OLD)


def test_rabbitmqs_hash_is_exported_as_it_came():
    exported = from_rabbitmq("md5"), "rabbit_password_hashing_md5"

    assert HASHES["md5, unnamed"].for_rabbitmq() == exported
    assert HASHES["$6$"].for_rabbitmq() is None


@pytest.mark.parametrize(
    ("read", "arguments", "fault"),
    [
        (rabbitmq_hash, ["not base64!"], "not base64"),
        (rabbitmq_hash, [from_rabbitmq("md5"), "rabbit_password_hashing_sha256"], "20 bytes"),
        (rabbitmq_hash, [from_rabbitmq("md5"), "bcrypt"], "'bcrypt', not one of"),
        (mosquitto_hash, ["$argon2id$v=19$m=47104,t=1,p=1$c2FsdA$aGFzaA"], "needs a new password"),
        (mosquitto_hash, ["plain"], r"is not \$6\$"),
        (mosquitto_hash, [f"$7$2000000000$c2FsdA==${base64(PBKDF2)}"], "iterations, outside"),
        (mosquitto_hash, ["$6$c2FsdA==$aGFzaA=="], "4 bytes"),
    ],
)
def test_a_hash_that_cannot_be_used_says_why(read, arguments, fault):
    with pytest.raises(Invalid, match=fault):
        read(*arguments)


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["sha512", "sha512-pbkdf2"])
def test_what_mosquitto_passwd_writes_logs_in(rig, tmp_path, kind):
    file, program = tmp_path / "passwords", mosquitto.install() / "bin/mosquitto_passwd"
    subprocess.run([program, "-H", kind, "-c", "-b", file, "ann", OLD], check=True)

    rig.put("ann", mosquitto_hash(file.read_text().strip().removeprefix("ann:")))

    assert rig.gets_in("ann", OLD)
