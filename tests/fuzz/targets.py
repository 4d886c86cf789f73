"""Every target, by name."""

from tests.fuzz import amqp, config, kafka, logins, management, mqtt, patterns, rest, stored
from tests.fuzz.target import Target

TARGETS = {
    "amqp-frames": Target(amqp.check_frames, amqp.conversations),
    "amqp-tables": Target(amqp.check_table, amqp.tables),
    "mqtt-packets": Target(mqtt.check_packets, mqtt.conversations),
    "kafka-requests": Target(kafka.check_requests, kafka.conversations),
    "kafka-batches": Target(kafka.check_batch, kafka.batches),
    "rest-requests": Target(rest.check_requests, rest.requests),
    "management": Target(rest.check_requests, management.requests),
    "definitions": Target(rest.check_requests, rest.definitions),
    "logins": Target(logins.check_login, logins.attempts),
    "stored-frames": Target(stored.check_segment, stored.segments),
    "stored-directory": Target(stored.check_directory, stored.damages),
    "patterns": Target(patterns.check_pattern, patterns.patterns),
    "regexes": Target(patterns.check_regex, patterns.regexes),
    "config": Target(config.check_file, config.files),
}
