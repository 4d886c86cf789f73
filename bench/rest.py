"""Calls a broker's REST API."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from bench.load import PATIENCE, LoadError


def rest(broker, request: str, **fields):
    """`request` is a method and a path. Gives the answer, parsed if it is JSON."""
    method, path = request.split()
    with closing(HTTPConnection(urlsplit(broker.http_url).netloc, timeout=PATIENCE)) as connection:
        body = json.dumps(fields) if method in ("PUT", "POST") else None
        connection.request(method, path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    if response.status >= 300:
        raise LoadError(f"{request} gave {response.status}: {text[:300]}")
    return json.loads(text) if text.startswith("{") else text
