#!/bin/sh
# PostgreSQL, SeaweedFS, three nodes and HAProxy on this machine, until Ctrl-C. Clients use the
# usual ports. The data is kept in DIRECTORY, by default ./triwire-cluster.
#
#     examples/cluster/run.sh [DIRECTORY | postgresql://user@localhost/triwire]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
for each in /usr/lib/postgresql/*/bin /usr/sbin; do PATH="$PATH:$each"; done

started=""
stop() {
    trap '' HUP INT TERM
    for each in $started; do
        kill "$each" && wait "$each" || true
    done 2>/dev/null
}
trap stop EXIT
trap exit HUP INT TERM

need() {
    for program; do
        command -v "$program" >/dev/null || { echo "$program is not installed" >&2; exit 1; }
    done
}

# The last to start is the first to stop. Ctrl-C would reach them all at once, and take the database
# from under the nodes, so each has a process group of its own where there is setsid.
start() {
    if command -v setsid >/dev/null; then set -- setsid "$@"; fi
    "$@" &
    started="$! $started"
}

await() {
    for _ in $(seq 120); do
        "$@" >/dev/null 2>&1 && return
        sleep 1
    done
    echo "$1 still fails; see the logs in $PWD" >&2
    exit 1
}

start_postgres() {
    mkdir -p postgres
    set --
    if [ "$(id -u)" = 0 ]; then # PostgreSQL refuses root
        chown nobody postgres
        set -- setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups
    fi
    [ -f postgres/PG_VERSION ] || "$@" initdb --username=triwire --auth=trust postgres >postgres.log
    start "$@" postgres -D postgres -h 127.0.0.1 -p 5439 -k "" 2>>postgres.log
    await pg_isready -h 127.0.0.1 -p 5439 -U triwire -d postgres
    export TRIWIRE_STORE=postgresql://triwire@127.0.0.1:5439/postgres
}

start_seaweedfs() {
    export AWS_ENDPOINT_URL=http://127.0.0.1:8333 AWS_ENDPOINT_URL_S3=http://127.0.0.1:8333
    export AWS_ACCESS_KEY_ID=example AWS_SECRET_ACCESS_KEY=example-secret AWS_REGION=us-east-1
    export TRIWIRE_OBJECT_STORE=s3://triwire
    mkdir -p seaweedfs
    start weed server -dir=seaweedfs -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
        -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=64 -volume.preStopSeconds=0 \
        -filer -s3 -s3.iam=false -s3.port.iceberg=0 -s3.config="$here/s3.json" >seaweedfs.log 2>&1
    await make_bucket
}

make_bucket() {
    s3 -X PUT "$AWS_ENDPOINT_URL/triwire" || true
    s3 -X PUT --data ready "$AWS_ENDPOINT_URL/triwire/ready"
}

s3() {
    curl -fs --noproxy '*' --aws-sigv4 "aws:amz:$AWS_REGION:s3" \
        -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" -H "Content-Type: application/octet-stream" \
        --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" "$@"
}

need triwire haproxy curl
case "${1:-}" in
postgres://* | postgresql://*)
    export TRIWIRE_STORE="$1"
    ;;
*)
    need initdb postgres pg_isready weed
    mkdir -p "${1:-triwire-cluster}"
    cd "${1:-triwire-cluster}"
    start_postgres
    start_seaweedfs
    export TRIWIRE_PARTITION_SHARDS="${TRIWIRE_PARTITION_SHARDS:-6}"
    ;;
esac

for n in 1 2 3; do
    start triwire serve --node-name "node-$n" --kafka-port $((9092 + n)) \
        --amqp-port $((5672 + n)) --mqtt-port $((1883 + n)) --http-port $((15672 + n))
done
for n in 1 2 3; do
    await curl -fs --noproxy '*' "http://127.0.0.1:$((15672 + n))/readyz"
done
start haproxy -db -f "$here/haproxy.cfg"
wait
