"""After `triwire import mosquitto.conf`, clients may do what Mosquitto let them, and no more."""

import itertools
import random
import subprocess

import pytest

from compat.peers import mosquitto
from tests.http.rest import PASSWORD
from tests.http.test_commands import Shell
from tests.mqtt.wire import Clients

pytestmark = [pytest.mark.extended, pytest.mark.own]

PASSWORDS = {"ann": "a", "bob": "pä55 word", "a/b": "x", "c+": "y", "all": "z"}
ACL = """\
# For clients with no user name
topic read a/#
topic b/b

user ann
topic a/#
topic deny a/b/#
topic read +/ann
topic write $own/x

user bob
topic write   b/+
pattern read b/%u/#

user all
topic readwrite #
topic $own/#

pattern write %c/a
pattern readwrite a/dev-%u
pattern deny b/bob/a
"""
LEVELS = ["a", "b", "ann", "bob", "", "dev-bob"]
TOPICS = [
    *(
        t
        for n in (1, 2, 3)
        for each in itertools.product(LEVELS, repeat=n)
        if (t := "/".join(each))
    ),
    *("$own/x", "$own/y", "id/a", "b/a/b/a", "a/dev-a/b", "a*", "ab", "a/>", "!a", "%u", "a/%c"),
]
LISTENER = '[listeners.open]\nprotocol = "mqtt"\nport = 0\nanonymous_user = "anonymous"\n'


def write_files(directory, acl):
    """Returns the lines that name them. The first user has a hash of Mosquitto 1's kind."""
    passwords = directory / "passwords"
    passwords.touch(0o600)
    for (user, password), kind in zip(
        PASSWORDS.items(), ["sha512"] + ["sha512-pbkdf2"] * 9, strict=False
    ):
        tool = mosquitto.install() / "bin" / "mosquitto_passwd"
        subprocess.run([tool, "-H", kind, "-b", passwords, user, password], check=True)
    (directory / "acl").write_text(acl)
    (directory / "conf.d").mkdir()
    (directory / "conf.d" / "rules.conf").write_text(f"acl_file {directory / 'acl'}\n")
    (directory / "conf.d" / "rules.conf.old").write_text("acl_file /nowhere\n")
    # As root, Mosquitto would otherwise become a user who cannot read the files.
    return f"user root\npassword_file {passwords}\ninclude_dir {directory / 'conf.d'}\n"


def rights(broker):
    """The topics that each user may write, and those that they are sent."""
    found = {}
    with Clients(broker, 5) as clients:
        writer = clients(login=("all", PASSWORDS["all"]))
        for user in None, *PASSWORDS:
            client = clients("id", login=(user, PASSWORDS[user]) if user else ())
            found[user, "write"] = {t for t in TOPICS if client.publish(t).reason < 0x80}
            for text in "#", "$own/#":
                client.subscribe(text, 0)
            for topic in TOPICS:
                writer.publish(topic)
            client.ping()
            client.ping()  # Mosquitto may answer the first ahead of the last messages
            found[user, "read"] = {message.topic for message in client.early}
            client.leave()
        found["refused"] = {
            login: clients.attempt(login=login).connack.reason >= 0x80
            for login in (("ann", "wrong"), ("stranger", "a"))
        }
    return found


def on_both(launch, directory, acl):
    """Returns the rights on Mosquitto, those on Triwire, and what the import left out of users."""
    with mosquitto.start(directory, write_files(directory, acl)) as peer:
        theirs = rights(peer)
    new = launch("--admin-password", PASSWORD, config="")
    shell = Shell(url=new.http_url, user="admin", password=PASSWORD)
    report = shell.json(f"import {directory / 'mosquitto.conf'}")
    new.config_file.write_text(LISTENER)
    new.restart()
    new.mqtt_host, new.mqtt_port = new.listeners["open"]
    return theirs, rights(new), [each for each in report["skipped"] if each["section"] == "users"]


def test_the_same_clients_have_the_same_rights(launch, tmp_path):
    theirs, ours, left_out = on_both(launch, tmp_path, ACL)

    assert (ours, left_out) == (theirs, [])
    assert "a/dev-bob" in ours["bob", "read"] - ours["c+", "read"]
    assert set(ours["refused"].values()) == {True}


def test_random_rules_never_grant_more_and_any_loss_is_listed(launch, tmp_path, differential_seed):
    chance = random.Random(differential_seed)

    def rule(word):
        levels = chance.choices(
            [*LEVELS, *"++ab", "%u", "%c", "dev-%u", "a*"], k=chance.randint(1, 2)
        )
        topic = "/".join(levels + chance.choice([[], ["#"], ["#"], ["+"]])) or "#"
        return f"{word} {chance.choice(['read', 'write', 'readwrite', 'deny'])} {topic}\n"

    acl = "".join(rule("topic") + rule("pattern") for _ in range(4))
    acl += "".join(
        f"user {user}\n" + rule("topic") + rule("topic") for user in list(PASSWORDS)[:-1]
    )
    print(acl := acl + "user all\ntopic #\ntopic $own/#\n")

    theirs, ours, left_out = on_both(launch, tmp_path, acl)

    assert ours.pop("refused") == theirs.pop("refused")
    listed = {each["name"] for each in left_out}
    for (user, right), topics in ours.items():
        assert topics <= theirs[user, right], (user, right)
        assert topics == theirs[user, right] or (user or "anonymous") in listed, (user, right)
