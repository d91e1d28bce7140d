"""An identity provider in miniature, signing with PyJWT. usage: issuer.py PORT

Besides metadata and keys: /sign makes any token, /token redeems an ID-JAG, /rotate replaces the key.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

PORT = int(sys.argv[1])
REALM = "/realms/plant"
ISSUER = f"http://127.0.0.1:{PORT}{REALM}"
keys = [rsa.generate_private_key(65537, 2048)]


def sign(typ, claims):
    claims = {**claims, "iss": ISSUER, "exp": int(time.time()) + 600}
    return jwt.encode(claims, keys[-1], "RS256", {"typ": typ, "kid": f"k{len(keys)}"})


class Handler(BaseHTTPRequestHandler):
    def reply(self, body, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        if self.path == f"{REALM}/.well-known/openid-configuration":
            self.reply({"issuer": ISSUER, "jwks_uri": f"{ISSUER}/keys"})
        elif self.path == f"{REALM}/keys":
            public = jwt.algorithms.RSAAlgorithm.to_jwk(keys[-1].public_key(), as_dict=True)
            self.reply({"keys": [{**public, "kid": f"k{len(keys)}", "alg": "RS256"}]})
        else:
            self.reply("", 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.path == f"{REALM}/sign":
            self.reply(sign(**json.loads(body)))
        elif self.path == f"{REALM}/token":
            grant = jwt.decode(parse_qs(body)["assertion"][0], keys[0].public_key(), ["RS256"], audience=ISSUER)
            self.reply({"access_token": sign("at+jwt", {**grant, "aud": grant["resource"]})})
        else:
            keys.append(rsa.generate_private_key(65537, 2048))
            self.reply("")


server = HTTPServer(("127.0.0.1", PORT), Handler)
print("listening", file=sys.stderr, flush=True)
server.serve_forever()
