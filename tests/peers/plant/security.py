"""The plant's policies, logins and trust list."""

from pathlib import Path

import quirks
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole


class Logins:
    def __init__(self, spec):
        self.spec = spec

    def get_user(self, _server, username=None, password=None, certificate=None):
        if username is not None:
            known = self.spec["users"].get(username) == password
        else:
            known = certificate == Path(self.spec["user_certificate"]).read_bytes()
        quirks.record["logins"].append(known)
        return User(role=UserRole.User) if known else None


async def apply(server, spec):
    server.set_security_policy([ua.SecurityPolicyType[name] for name in spec.get("security", ["NoSecurity"])])
    if "certificate" in spec:
        await server.set_application_uri("urn:example:plant")
        await server.load_certificate(spec["certificate"])
        await server.load_private_key(spec["key"])
    if "users" in spec or "user_certificate" in spec:
        server.set_identity_tokens([ua.UserNameIdentityToken if "users" in spec else ua.X509IdentityToken])
        server.iserver.set_user_manager(Logins(spec))
