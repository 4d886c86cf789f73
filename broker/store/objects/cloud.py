"""S3, Google Cloud Storage and Azure Blob Storage, through obstore."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Final
from urllib.parse import urlsplit

from obstore import exceptions
from obstore.store import AzureStore, GCSStore, S3Store

from broker.store.objects.bucket import BucketError, Missing, Piece, Refused

CLIENTS: Final[dict[str, Any]] = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}
TIMEOUTS: Final = {"timeout": timedelta(seconds=30), "connect_timeout": timedelta(seconds=3)}
# One quick retry covers a connection that had been closed. Longer waits are the callers' to time.
RETRIES: Final = {"max_retries": 1, "retry_timeout": timedelta(seconds=2)}
LONGEST_REASON: Final = 400


class CloudBucket:
    def __init__(
        self,
        url: str,
        scheme: str,
        bucket: str,
        prefix: str,
        endpoint: str,
        keys: Mapping[str, str],
    ) -> None:
        self.url = url
        self.address = f"{url} at {endpoint}" if endpoint else url
        if endpoint and not _is_web_address(endpoint):
            raise Refused(f"the object store's endpoint must be an http(s) URL, not {endpoint!r}")
        config: dict[str, object] = dict(keys)
        if scheme == "s3" and "AWS_UNSIGNED_PAYLOAD" not in os.environ:
            config["unsigned_payload"] = True  # SHA-256 costs more than all the rest of an upload
        options = {**TIMEOUTS, "allow_http": endpoint.lower().startswith("http://")}
        try:
            self._client = CLIENTS[scheme](
                bucket,
                prefix=prefix or None,
                config=config,
                client_options=options,
                retry_config=RETRIES,
            )
        except (exceptions.BaseError, OSError, ValueError) as error:
            raise Refused(f"cannot use the object store {url}: {_reason(error)}") from None

    def put(self, name: str, pieces: Sequence[Piece]) -> None:
        with _translating():
            self._client.put(name, pieces, use_multipart=False)

    def get(self, name: str, start: int = 0, length: int | None = None) -> memoryview:
        with _translating():
            if length is None:
                return memoryview(self._client.get(name).bytes())
            try:
                return memoryview(self._client.get_range(name, start=start, length=length))
            except exceptions.GenericError as error:
                if "416 Range Not Satisfiable" not in str(error):
                    raise
                return memoryview(b"")

    def delete(self, name: str) -> None:
        with suppress(Missing), _translating():
            self._client.delete(name)

    def names(self, folder: str) -> Iterator[str]:
        with _translating():
            for chunk in self._client.list(folder):
                yield from (each["path"] for each in chunk)


def _is_web_address(endpoint: str) -> bool:
    try:
        parts = urlsplit(endpoint)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, exceptions.NotFoundError) as error:
        kind = Refused if "NoSuchBucket" in str(error) else Missing
        raise kind(_reason(error)) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError) as error:
        raise Refused(_reason(error)) from None
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise BucketError(_reason(error)) from None


def _reason(error: Exception) -> str:
    """One line, without the request's URL, which may hold a signature."""
    text = str(error).partition("\n\nDebug source")[0]
    if answer := re.search(r"status code: (\d+ [\w ]+)(?:.*?<Code>(\w+)</Code>)?", text, re.DOTALL):
        return f"it answered {answer[1].strip()}" + (f" ({answer[2]})" if answer[2] else "")
    causes = re.findall(r'message: "([^"]+)"|(TimedOut)', str(error))
    if causes:
        return str(causes[-1][0] or "the request timed out")
    return " ".join(re.sub(r"\?\S+", "", text).split())[:LONGEST_REASON]
