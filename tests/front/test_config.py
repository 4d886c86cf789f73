"""How flags, variables and the file become settings."""

import dataclasses
import re

import pytest

from broker.settings.core import CoreSettings
from broker.settings.declaration import HOUR, KB, MB, Unit
from triwire._server.config import Config
from triwire._server.keys import SetupError
from triwire._server.settings import KEYS, SECTIONS, ServerSettings
from triwire._server.values import format_value, read_amount

CLEAN = '# café\ndefault_partitions = 5\nretention_ms = "72h"\n'


@pytest.fixture
def configure(tmp_path):
    def merge(text="", flags=None, **variables):
        file = tmp_path / "triwire.toml"
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return Config(flags or {}, variables, file)

    return merge


def test_a_flag_beats_a_variable_which_beats_the_file(configure):
    server = configure(
        "kafka_port = 1\namqp_port = 1\nmqtt_port = 1",
        {"kafka_port": "3"},
        TRIWIRE_KAFKA_PORT="2",
        TRIWIRE_AMQP_PORT="2",
        TRIWIRE_MQTT_PORT="",
    ).server

    assert (server.kafka_port, server.amqp_port, server.mqtt_port) == (3, 2, 1)
    assert server.http_port == 15672


def test_the_stronger_choice_of_store_wins(configure):
    assert configure('data_dir = "d"', {"memory": "on"}).server.memory
    assert not configure("memory = true", {"data_dir": "d"}).server.memory


def test_a_path_in_the_file_is_relative_to_the_file(configure, tmp_path):
    assert configure('data_dir = "data"').server.data_dir == str(tmp_path / "data")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("default_partitions = 5", 'Default-Partitions = "5"'),
    ],
    ids=["bom", "utf-16", "crlf", "cr", "respelt"],
)
def test_the_file_reads_the_same_however_it_was_saved(configure, saved):
    expected = CoreSettings(default_partitions=5, retention_ms=72 * HOUR)

    assert configure(saved).section(CoreSettings) == expected


@pytest.mark.parametrize("written", [10 * MB, "10485760", "10MB", "10 MiB", "10m", " 10240 kb "])
def test_sizes(written):
    assert read_amount(written, Unit.BYTES) == 10 * KB * KB


@pytest.mark.parametrize("written", [72 * HOUR, "72h", "72 Hours", "3d", "2d 24h", "71.5h30m"])
def test_durations(written):
    assert read_amount(written, Unit.MILLISECONDS) == 72 * HOUR


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("kafka_prot = 1", "unknown key 'kafka_prot'; did you mean 'kafka_port'?"),
        ("[queue.orders]", "unknown key 'queue'; did you mean 'queues'?"),
        ("kafka_port = 1\nkafka-port = 2", "kafka_port is given twice"),
        ("kafka_port = 70000", "kafka_port must be at most 65535, not 70000"),
        ("kafka_port = true", "kafka_port must be a whole number, not True"),
        ("default_partitions = 0", "must be at least 1, not 0"),
        ("default_partitions = 1.5", "must be a whole number, not 1.5"),
        ('cache_bytes = "1,5 GB"', "must be a size, such as 4096 or 10MB, not '1,5 GB'"),
        ('retention_ms = "3 MB"', "must be a duration"),
        ('mesh = "maybe"', "must be on or off"),
        ('disk_full = "drop"', "must be one of refuse, evict"),
        ("\ncache_bytes = 10MB", "line 2, column 17); text, sizes and durations go in straight"),
        ("mesh =\N{NO-BREAK SPACE}true", "there is a no-break space there"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        ('memory = true\ndata_dir = "d"', "data_dir and memory contradict each other"),
        ('[[listeners]]\nprotocol = "mqtt"', "write each of listeners as a table"),
        ("[listeners.public]\nport = 1", "[listeners.public]: a new listener needs a protocol"),
        ("[listeners.kafka]\nport = 1", "set its port with kafka_port"),
        ('[listeners.mqtt]\ntls_key_file = "k"', "tls_key_file needs tls_cert_file too"),
        ('[listeners.mqtt]\ntls_cert = "c"', "did you mean 'tls_cert_file'?"),
    ],
)
def test_a_fault_in_the_file_is_named(configure, text, said):
    with pytest.raises(SetupError, match=re.escape(said)):
        configure(text)


@pytest.mark.parametrize("user", ["no-such-user", r"\u0000"])
def test_a_path_in_an_unknown_home_is_refused(configure, user):
    with pytest.raises(SetupError, match="data"):
        configure(f'data_dir = "~{user}/data"')


def test_a_secret_is_not_repeated_in_an_error(configure):
    with pytest.raises(SetupError) as refusal:
        configure('admin_password = ["Hunter-22"]')

    assert "Hunter" not in str(refusal.value)


def test_only_a_nearly_right_variable_gets_a_warning(configure):
    config = configure(TRIWIRE_DATADIR="d", TRIWIRE_SERVICE_HOST="set by Kubernetes")

    assert config.warnings == ["TRIWIRE_DATADIR is not a setting; did you mean TRIWIRE_DATA_DIR?"]


def link_variables(service, address, protocol):
    """All that Kubernetes and a Docker link set for a service with one port."""
    prefix, url = service.upper().replace("-", "_"), f"{protocol}://{address}:1883"
    port = f"PORT_1883_{protocol.upper()}"
    values = {"SERVICE_HOST": address, "SERVICE_PORT": "1883", "SERVICE_PORT_MQTT": "1883"}
    values |= {"PORT": url, port: url, f"{port}_PROTO": protocol, f"{port}_ADDR": address}
    values |= {f"{port}_PORT": "1883", "NAME": f"/web/{service}", "ENV_TRIWIRE_HOST": "0.0.0.0"}
    return {f"{prefix}_{suffix}": value for suffix, value in values.items()}


@pytest.mark.parametrize(
    ("address", "protocol"), [("10.0.0.7", "tcp"), ("[fd00::7]", "udp"), ("10.0.0.7", "sctp")]
)
def test_the_variables_for_a_service_of_any_name_change_nothing(configure, address, protocol):
    stems = {name.rpartition("_")[0].replace("_", "-") for name in KEYS} | {"amqps", "0"}
    variables = {}
    for stem in stems:
        variables |= link_variables(f"triwire-{stem}".rstrip("-"), address, protocol)

    config = configure("mqtt_port = 1", **variables | {"TRIWIRE_AMQP_PORT": "2"})

    assert config.server == ServerSettings(mqtt_port=1, amqp_port=2)
    assert config.warnings == []


@pytest.mark.parametrize(
    "value", ["tcp://0.0.0.0:1883", "tcp://broker:1883", "mqtt://10.0.0.7:1883", "10.0.0.7:1883"]
)
def test_an_address_that_a_person_gave_as_a_port_is_refused(configure, value):
    with pytest.raises(SetupError, match="TRIWIRE_MQTT_PORT must be a whole number"):
        configure(TRIWIRE_MQTT_PORT=value)


def test_no_two_settings_share_a_name():
    assert len(KEYS) == sum(len(dataclasses.fields(section)) for section in SECTIONS.values())


def test_every_default_reads_back_as_it_is_shown():
    defaults = {key: key.default for key in KEYS.values() if key.default is not None}

    assert {
        key: key.read(format_value(key.default, key.unit), key.name) for key in defaults
    } == defaults
