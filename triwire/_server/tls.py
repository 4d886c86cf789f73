"""A listener's TLS context, made from its certificate files."""

import ssl
from pathlib import Path
from typing import NoReturn

from triwire._server.keys import SetupError
from triwire._server.settings import ListenerSettings


def _files(settings: ListenerSettings) -> list[Path]:
    names = (settings.tls_cert_file, settings.tls_key_file, settings.tls_client_ca_file)
    return [Path(name) for name in names if name]


def file_versions(settings: ListenerSettings) -> list[int]:
    """Return the modification times of the certificate files, to tell when one changes."""
    try:
        return [file.stat().st_mtime_ns for file in _files(settings)]
    except OSError:
        return []


def server_context(settings: ListenerSettings) -> ssl.SSLContext | None:
    if not settings.tls_cert_file:
        return None
    for file in _files(settings):
        try:
            file.open("rb").close()  # OpenSSL would not say which file it cannot read
        except OSError as error:
            raise SetupError(f"cannot read {file}: {error.strerror}") from None
    key_file = settings.tls_key_file or settings.tls_cert_file

    def refuse_to_prompt() -> NoReturn:
        raise SetupError(f"{key_file} is encrypted; give a key that needs no passphrase")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(settings.tls_cert_file, key_file, refuse_to_prompt)
    except ssl.SSLError:
        raise SetupError(
            f"{settings.tls_cert_file} and {key_file} are not a PEM certificate and its key"
        ) from None
    if settings.tls_client_ca_file:
        required = settings.tls_require_client_cert
        context.verify_mode = ssl.CERT_REQUIRED if required else ssl.CERT_OPTIONAL
        try:
            context.load_verify_locations(settings.tls_client_ca_file)
        except ssl.SSLError:
            raise SetupError(f"{settings.tls_client_ca_file} holds no PEM certificate") from None
    return context
