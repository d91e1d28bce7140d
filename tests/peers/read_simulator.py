"""Prints, as JSON, what asyncua's client reads from the nodes named after the server's URL."""

import asyncio
import dataclasses
import json
import sys
import types

from asyncua import Client, ua


def plain(value):
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


async def describe(client, text):
    if text.startswith("nsu="):
        uri, identifier = text.removeprefix("nsu=").split(";", 1)
        text = f"ns={await client.get_namespace_index(uri)};{identifier}"
    node = client.get_node(text)
    found = {"value": plain(await node.read_value()), "path": await node.get_path(as_string=True)}
    for each in await node.get_properties():
        found[(await each.read_browse_name()).Name] = plain(await each.read_value())
    try:
        await node.write_value(await node.read_data_value())
        found["writable"] = True
    except ua.UaStatusCodeError:
        found["writable"] = False
    return found


async def watch(client):
    """Two readings of the server's clock, as a subscription brings them."""
    times = asyncio.Queue()
    handler = types.SimpleNamespace(datachange_notification=lambda _node, value, _data: times.put_nowait(value))
    subscription = await client.create_subscription(100, handler)
    await subscription.subscribe_data_change(await client.nodes.server.get_child(["ServerStatus", "CurrentTime"]))
    return [await times.get(), await times.get()]


async def main(url, *nodes):
    async with Client(url, timeout=30) as client:
        await client.load_data_type_definitions()
        found = [await describe(client, node) for node in nodes]
        print(json.dumps({"nodes": found, "clock": await asyncio.wait_for(watch(client), 30)}, default=str))


asyncio.run(main(*sys.argv[1:]))
