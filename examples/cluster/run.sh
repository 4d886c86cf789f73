#!/bin/sh
# Three nodes and HAProxy on this machine, until Ctrl-C. Clients use the usual ports.
#
#     examples/cluster/run.sh postgresql://user@localhost/triwire
set -eu
export TRIWIRE_STORE="${1:?give the postgresql:// URL of a database}"

started=""
trap 'kill $started 2>/dev/null; wait' EXIT
trap exit INT TERM

for n in 1 2 3; do
    triwire serve --node-name "node-$n" --kafka-port $((9092 + n)) --amqp-port $((5672 + n)) \
        --mqtt-port $((1883 + n)) --http-port $((15672 + n)) &
    started="$started $!"
done
PATH="$PATH:/usr/sbin" haproxy -db -f "$(dirname "$0")/haproxy.cfg" &
started="$started $!"
wait
