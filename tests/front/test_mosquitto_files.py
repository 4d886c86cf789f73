"""Reading Mosquitto's files as users. compat/migration checks the rights against Mosquitto's."""

import click
import pytest

from triwire.commands.mosquitto.users import Choices, MosquittoUsers

FILES = {
    "mosquitto.conf": "# Café\nlistener 1883\n\npassword_file keys/the passwords\nacl_file acl\n",
    "keys/the passwords": "ann:$7$101$salt$hash\n# bob:$6$a$b\n\nno colon\ncy:$6$salt$hash\n",
    "acl": "user ann\n# a remark\ntopic read a b/#\n\ntopic deny a b/+\npattern write d/%u\n",
}


def read(directory, files, save=str.encode, listener=None):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(save(text))
    return MosquittoUsers(directory / "mosquitto.conf", Choices(listener, None, None), "/")


def rules(found):
    return {each["name"]: (each["read"], each["write"]) for each in found.sections["users"]}


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", " \t\n\n  ").encode("latin-1"),
        lambda text: text.rstrip().replace("topic ", "topic\t").encode(),
    ],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, save):
    found = read(tmp_path, FILES, save)

    assert rules(found) == {
        "ann": (["a b", "a b/>", "!a b/*"], ["!a b/*", "d/%u"]),
        "cy": ([], ["d/%u"]),
    }
    hashes = [each["mosquitto_hash"] for each in found.sections["users"]]
    assert (hashes, found.report.skipped) == (["$7$101$salt$hash", "$6$salt$hash"], [])


@pytest.mark.parametrize(
    ("line", "patterns"),
    [
        ("topic a*", []),
        ("topic a/>", []),
        ("topic !a", []),
        ("topic %u", []),
        ("pattern dev-%c/x", []),
        ("pattern deny dev-%c/x", ["!dev-*/x"]),
        ("topic deny a*", ["!a*"]),
    ],
)
def test_a_rule_that_no_pattern_equals_errs_toward_refusing_and_is_listed(tmp_path, line, patterns):
    found = read(tmp_path, FILES | {"acl": f"user ann\n{line}\n"})

    assert rules(found)["ann"] == (patterns, patterns)
    assert line.split()[-1] in found.report.skipped[0].reason


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"acl": "user ann\ntopic reed a\n"}, "acl, line 2"),
        ({"acl": "topic a/#/b\n"}, "acl, line 1"),
        ({"acl": "u\0s\0e\0r\0"}, "UTF-8"),
        ({"mosquitto.conf": "acl_file gone"}, "--acl-file"),
        ({"mosquitto.conf": "include_dir gone"}, "no folder"),
        ({"mosquitto.conf": "listener 1883"}, "no password_file and no acl_file"),
    ],
)
def test_a_fault_is_named(tmp_path, files, complaint):
    with pytest.raises(click.ClickException, match=complaint):
        read(tmp_path, FILES | files)


def test_listeners_with_files_of_their_own_are_not_merged(tmp_path):
    passwords = "password_file keys/the passwords\n"
    config = (
        f"per_listener_settings true\nlistener 1\n{passwords}listener 2\n{passwords}acl_file acl"
    )
    files = FILES | {"mosquitto.conf": config}

    with pytest.raises(click.ClickException, match="--listener: 1, 2"):
        read(tmp_path, files)
    assert rules(read(tmp_path, files, listener="1"))["cy"] == ([">", "$SYS", "$SYS/>"], [">"])
    assert rules(read(tmp_path, files, listener="2"))["cy"] == ([], ["d/%u"])


@pytest.mark.parametrize("line", ["plugin dynamic_security.so", "mount_point tenant/"])
def test_having_no_acl_file_grants_nothing_where_something_else_set_the_limits(tmp_path, line):
    config = f"listener 1883\n{line}\npassword_file keys/the passwords"
    found = read(tmp_path, FILES | {"mosquitto.conf": config})

    assert rules(found)["ann"] == ([], [])
    assert [each.name for each in found.report.skipped] == line.split()[:1]


def test_a_client_id_that_mosquitto_replaced_with_the_user_name_stays_that(tmp_path):
    config = FILES["mosquitto.conf"] + "use_username_as_clientid true"
    found = read(tmp_path, FILES | {"mosquitto.conf": config, "acl": "pattern write d/%c"})

    assert rules(found)["ann"] == ([], ["d/%u"])
