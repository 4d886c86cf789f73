"""Reads the `object_store` URL, and decides which keys its client is given.

Without keys, obstore's clients ask a metadata service. Each takes the first of its kinds of keys
that it has, and the service is the last kind, so a client that is given keys never asks.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import unquote, urlsplit

from broker.store.interface import StoreError
from broker.store.objects.bucket import Bucket
from broker.store.objects.folder import Folder

FORMS: Final = "s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or file:///folder"
AZURE_CLIENT: Final = {"client_id": "AZURE_CLIENT_ID", "tenant_id": "AZURE_TENANT_ID"}
# By scheme, each set of options that is enough to log in, with the variables that give them.
KEYS: Final[dict[str, tuple[dict[str, str], ...]]] = {
    "s3": (
        {"access_key_id": "AWS_ACCESS_KEY_ID", "secret_access_key": "AWS_SECRET_ACCESS_KEY"},
        {"web_identity_token_file": "AWS_WEB_IDENTITY_TOKEN_FILE", "role_arn": "AWS_ROLE_ARN"},
    ),
    "gs": (
        {"application_credentials": "GOOGLE_APPLICATION_CREDENTIALS"},
        {"service_account": "GOOGLE_SERVICE_ACCOUNT"},
        {"service_account_key": "GOOGLE_SERVICE_ACCOUNT_KEY"},
    ),
    "az": (
        {"account_key": "AZURE_STORAGE_ACCOUNT_KEY"},
        {"account_key": "AZURE_STORAGE_ACCESS_KEY"},
        {"sas_key": "AZURE_STORAGE_SAS_TOKEN"},
        {**AZURE_CLIENT, "client_secret": "AZURE_CLIENT_SECRET"},
        {**AZURE_CLIENT, "federated_token_file": "AZURE_FEDERATED_TOKEN_FILE"},
    ),
}
ENDPOINTS: Final = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "gs": ("GOOGLE_BASE_URL",),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
# These go into a request's headers or URL as they are, and obstore panics at what may not.
ONE_WORD: Final = {
    "s3": ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"),
    "gs": (),
    "az": ("AZURE_STORAGE_ACCOUNT_NAME",),
}


class Location(NamedTuple):
    url: str
    scheme: str
    bucket: str
    prefix: str  # for a folder, its path
    endpoint: str = ""
    keys: Mapping[str, str] = {}

    def connect(self) -> Bucket:
        """Make a client, which sends nothing yet. Raises `StoreError`."""
        if self.scheme == "file":
            return Folder(self.url, Path(self.prefix))
        try:
            from broker.store.objects.cloud import CloudBucket
        except ModuleNotFoundError as error:
            text = f"an object store needs {error.name}; install Triwire with the extra [s3]"
            raise StoreError(text) from None
        return CloudBucket(
            self.url, self.scheme, self.bucket, self.prefix, self.endpoint, self.keys
        )


def locate(url: str, instance_role: bool, variables: Mapping[str, str]) -> Location:
    """Raises `StoreError` for a bad URL, and where only a metadata service could give keys."""
    url = url.strip()
    wrong = StoreError(f"object_store must be {FORMS}, with no keys, port or query in it")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise wrong from None
    scheme, path = parts.scheme, unquote(parts.path)
    if parts.query or parts.fragment or "\0" in path:
        raise wrong
    if scheme == "file" and parts.netloc in ("", "localhost") and path.startswith("/"):
        return Location(url.rstrip("/"), scheme, "", path)
    if scheme not in KEYS or not re.fullmatch(r"[\w.-]+", parts.netloc, re.ASCII):
        raise wrong
    for name in (*ONE_WORD[scheme], *ENDPOINTS[scheme]):
        if re.search(r'[^!-~]|["<>\\^`]', variables.get(name, "")):
            raise StoreError(f"{name} has a space, a line break or a stray character; remove it")
    keys = {} if instance_role else _keys(scheme, variables)
    endpoint = next(filter(None, map(variables.get, ENDPOINTS[scheme])), "")
    return Location(url.rstrip("/"), scheme, parts.netloc, path.strip("/"), endpoint, keys)


def _keys(scheme: str, variables: Mapping[str, str]) -> dict[str, str]:
    # A variable could otherwise make Azure's client prefer the metadata service to its keys.
    fixed = {"credential_type": "auto"} if scheme == "az" else {}
    for options in KEYS[scheme]:
        if all(map(variables.get, options.values())):
            return fixed | {option: variables[variable] for option, variable in options.items()}
    usual = " and ".join(KEYS[scheme][0].values())
    raise StoreError(
        f"there are no keys for the object store; set {usual}, "
        "or turn object_store_instance_role on to ask this machine's metadata service"
    )
