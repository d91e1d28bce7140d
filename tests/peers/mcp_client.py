"""The official Python MCP client. Makes the given calls, and prints all that it saw as JSON.

usage: mcp_client.py auto|legacy CALLS URL          the token is in $TOKEN
       mcp_client.py auto|legacy CALLS COMMAND...   over stdio

CALLS is a JSON list of [tool, arguments].
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import PromptReference


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def look_around(client, calls):
    resources = (await client.list_resources()).resources
    prompts = (await client.list_prompts()).prompts
    about_an_asset = next(p for p in prompts if any(a.name == "asset_id" for a in p.arguments or []))
    completion = await client.complete(PromptReference(name=about_an_asset.name), {"name": "asset_id", "value": "P-"})
    return {
        "revision": client.protocol_version,
        "tools": [tool.name for tool in (await client.list_tools()).tools],
        "results": [plain(await client.call_tool(tool, arguments)) for tool, arguments in calls],
        "resource": plain(await client.read_resource(resources[0].uri)),
        "prompt": plain(await client.get_prompt(about_an_asset.name, {"asset_id": "P-2301"})),
        "completion": completion.completion.values,
    }


async def main(mode, calls, *target):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ.get('TOKEN')}"}, timeout=60) as http:
        if target[0].startswith("http://"):
            server = streamable_http_client(target[0], http_client=http)
        else:
            server = StdioServerParameters(command=target[0], args=list(target[1:]))
        async with Client(server, mode=mode) as client:
            print(json.dumps(await look_around(client, json.loads(calls))))


asyncio.run(main(*sys.argv[1:]))
