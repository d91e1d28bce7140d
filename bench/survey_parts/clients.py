"""Clients for the interfaces that are not MCP: REST, the command line and the console."""

import json
from typing import Any
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, Request, build_opener

from rig.clients import Connection, json_headers
from rig.site import Site


class Rest:
    def __init__(self, site: Site) -> None:
        self._connection = Connection(f"{site.url}/api/tools/", json_headers(site.token))

    def raw(self, tool: str, arguments: dict[str, Any]) -> bytes:
        return self._connection.fetch(tool, json.dumps(arguments).encode())


class Command:
    def __init__(self, site: Site) -> None:
        self._site = site

    def raw(self, tool: str, arguments: dict[str, Any]) -> object:
        return self._site.call(tool, **arguments)


def console(site: Site) -> Connection:
    cookies = HTTPCookieProcessor()
    form = Request(f"{site.url}/console/sign-in", urlencode({"token": site.token}).encode(), {"Origin": site.url})
    build_opener(cookies).open(form).close()
    return Connection(f"{site.url}/console", {"Cookie": "; ".join(f"{c.name}={c.value}" for c in cookies.cookiejar)})
