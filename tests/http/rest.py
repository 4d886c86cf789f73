"""A plain HTTP client, with the few verbs that the tests here are written in."""

import json
from base64 import b64encode
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlencode, urlsplit

PASSWORD = "Secret-123"


def basic(user, password=PASSWORD):
    return {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}


def bodies(messages):
    return [message["body"] for message in messages]


def names(page):
    return [item["name"] for item in page["items"]]


class Rest:
    def __init__(self, url, headers=None, tls=None, **query):
        self.url, self.headers, self.tls, self.query = url, headers or {}, tls, query

    def using(self, headers=None, **query):
        return Rest(self.url, {**self.headers, **(headers or {})}, self.tls, **query)

    def connection(self):
        address = urlsplit(self.url).netloc
        if self.tls:
            return closing(HTTPSConnection(address, timeout=60, context=self.tls))
        return closing(HTTPConnection(address, timeout=60))

    @contextmanager
    def open(self, method, path, body=None, **query):
        query = {**self.query, **query}
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        target = f"{path}?{urlencode(query, doseq=True)}" if query else path
        with self.connection() as connection:
            connection.request(method, target, data, self.headers)
            yield connection.getresponse()

    def ask(self, method, path, body=None, **query):
        """Send a request, and return the response with its decoded body as `.value`."""
        with self.open(method, path, body, **query) as response:
            text = response.read().decode()
        is_json = text and "json" in response.getheader("Content-Type", "")
        response.value = json.loads(text) if is_json else text
        return response

    def ok(self, method, path, body=None, **query):
        response = self.ask(method, path, body, **query)
        assert 200 <= response.status < 300, response.value
        return response.value

    def refused(self, status, method, path, body=None, **query):
        response = self.ask(method, path, body, **query)
        assert response.status == status, response.value
        assert response.getheader("Content-Type") == "application/problem+json"
        assert response.value["status"] == status
        return response.value

    def get(self, path, **query):
        return self.ok("GET", path, **query)

    def put(self, path, **fields):
        self.ok("PUT", path, fields)
        return path

    def post(self, path, **fields):
        return self.ok("POST", path, fields)

    def delete(self, path, **query):
        return self.ok("DELETE", path, **query)

    def send(self, path, *texts, **fields):
        return self.post(f"{path}/messages", messages=[{"body": each, **fields} for each in texts])

    def publish(self, subject, *texts, **fields):
        messages = [{"subject": subject, "body": each, **fields} for each in texts]
        return self.post("/v1/publish", messages=messages)

    def receive(self, path, max=100, **fields):
        return self.post(f"{path}/receive", max=max, **fields)["messages"]

    def wait(self, path, **fields):
        return self.receive(path, wait_ms=30_000, **fields)

    def ack(self, path, messages, **fields):
        receipts = [message["receipt"] for message in messages]
        return self.post(f"{path}/ack", receipts=receipts, **fields)["stale"]

    def drain(self, path, **fields):
        taken = []
        while messages := self.receive(path, auto_ack=True, **fields):
            taken += messages
        return bodies(taken)

    @contextmanager
    def tail(self, *patterns, **query):
        """The lines of a tail that has begun."""
        with self.open("GET", "/v1/tail", pattern=patterns, **query) as response:
            assert (response.status, response.readline()) == (200, b"\n")
            yield (json.loads(line) for line in response if line.strip())
