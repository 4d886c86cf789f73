"""The console's files, which anyone may fetch: all that they show comes from REST."""

from functools import cache
from pathlib import Path
from typing import Final

CONSOLE: Final = Path(__file__).parent / "console"
# Nothing inline, nothing from elsewhere, and no framing: users' text cannot become code.
CONTENT_SECURITY_POLICY: Final = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_MEDIA_TYPES: Final = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


@cache
def console_files() -> dict[str, tuple[Path, str]]:
    """Each file and its media type, by the one path that it is served at."""
    files = {
        "/" + file.relative_to(CONSOLE).as_posix(): (file, _MEDIA_TYPES[file.suffix])
        for file in CONSOLE.rglob("*")
        if file.suffix in _MEDIA_TYPES
    }
    if "/index.html" in files:
        files["/"] = files["/index.html"]
    return files
