"""An OpenID provider on loopback: discovery, a key set, and tokens as large as real ones."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

AUDIENCE = "triwire"
DISCOVERY = "/realm/.well-known/openid-configuration"
KEYS = "/realm/keys"
GROUPS = [f"cn=team-{number},ou=groups,dc=example,dc=test" for number in range(90)]  # some 5 KB


class SigningKey:
    def __init__(self, id, algorithm="ES256", bits=2048):
        self.id, self.algorithm = id, algorithm
        if algorithm == "EdDSA":
            self.private = ed25519.Ed25519PrivateKey.generate()
        elif algorithm.startswith("ES"):
            self.private = ec.generate_private_key(getattr(ec, f"SECP{algorithm[2:]}R1")())
        else:
            self.private = rsa.generate_private_key(65537, bits)

    def jwk(self, **members):
        public = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.private.public_key(), True)
        return public | {"kid": self.id, "use": "sig"} | members

    def sign(self, claims, **header):
        """A claim or a header's member that is None is left out."""
        header = {k: v for k, v in ({"kid": self.id} | header).items() if v is not None}
        payload = json.dumps({k: v for k, v in claims.items() if v is not None}).encode()
        return jwt.api_jws.encode(payload, self.private, self.algorithm, header)


class LoopbackProvider(ThreadingHTTPServer):
    """`answers` has a status and a body for each path. While `up` is clear, it answers nothing."""

    def __init__(self, algorithm="RS256"):
        super().__init__(("127.0.0.1", 0), _Handler)
        origin = f"http://127.0.0.1:{self.server_port}"
        self.issuer, self.jwks = f"{origin}/realm", origin + KEYS
        self.answers = {DISCOVERY: (200, {"issuer": self.issuer, "jwks_uri": self.jwks})}
        self.asked, self.up = [], threading.Event()
        self.up.set()
        self.rotate(SigningKey("first", algorithm))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def rotate(self, key):
        self.key, self.answers[KEYS] = key, (200, {"keys": [key.jwk()]})

    def token(self, name, roles=(), seconds=3600, **claims):
        usual = {"iss": self.issuer, "aud": [AUDIENCE, "account"], "exp": time.time() + seconds}
        return self.key.sign(usual | {"sub": name, "roles": roles, "groups": GROUPS} | claims)

    def handle_error(self, request, client_address):
        """A broker that has given up on a request is no fault."""

    def __exit__(self, *exception):
        self.up.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.up.wait()
        status, body = self.server.answers.get(self.path, (404, b""))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass
