"""SeaweedFS from conda-forge, as an S3 server on loopback."""

import json
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from compat import toolchains
from compat.peers.process import HOST, free_ports, running

BUCKET = "triwire"
KEY, SECRET, REGION = "test-key", "test-secret", "us-east-1"
PARTS = ("master", "volume", "filer", "s3")
IDENTITY = {
    "name": "test",
    "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
    "actions": ["Admin", "Read", "List", "Write"],
}


def install() -> Path:
    return toolchains.conda("seaweedfs", "seaweedfs=4")


def variables(endpoint: str) -> dict[str, str]:
    """What a client must be given, so that it asks no other address."""
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    endpoints = dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), endpoint)
    return {**keys, **endpoints, "AWS_REGION": REGION}


@contextmanager
def start(directory: Path, niceness: int = 0):
    """Gives its `pid`, `port`, `endpoint`, the `url` of a bucket, and the `env` for a client."""
    names = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint = f"http://{HOST}:{ports['s3.port']}"
    (directory / "data").mkdir()
    (directory / "s3.json").write_text(json.dumps({"identities": [IDENTITY]}))
    command = [install() / "bin" / "weed", "server", "-dir=data", f"-ip={HOST}", f"-ip.bind={HOST}"]
    command += ["-master.telemetry=false", "-master.peers=none", "-volume.preStopSeconds=0"]
    command += ["-master.volumeSizeLimitMB=2048", "-volume.max=64", "-volume.minFreeSpace=0"]
    command += ["-filer", "-s3", "-s3.iam=false", "-s3.port.iceberg=0", "-s3.config=s3.json"]
    command += [f"-{name}={port}" for name, port in ports.items()]

    def ready() -> bool:
        bucket = f"{endpoint}/{BUCKET}"
        steps = (("PUT", bucket), ("PUT", f"{bucket}/ready"), ("DELETE", f"{bucket}/ready"))
        return all(_succeeds(method, url) for method, url in steps)

    with running(["nice", f"-n{niceness}", *command], directory / "seaweedfs.log", ready) as peer:
        url, port = f"s3://{BUCKET}", ports["s3.port"]
        yield SimpleNamespace(
            pid=peer.pid, port=port, endpoint=endpoint, url=url, env=variables(endpoint)
        )


def _succeeds(method: str, url: str) -> bool:
    data = b"ready" * 1000 if method == "PUT" and url.endswith("ready") else b""
    request = AWSRequest(method, url, {"Content-Type": "application/octet-stream"}, data)
    S3SigV4Auth(Credentials(KEY, SECRET), "s3", REGION).add_auth(request)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(
            urllib.request.Request(url, data, dict(request.headers), method=method), timeout=20
        ).close()
    except urllib.error.HTTPError as error:
        return error.code == 409  # the bucket exists
    except OSError:
        return False
    return True
