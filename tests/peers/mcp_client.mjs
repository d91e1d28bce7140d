// The official TypeScript MCP clients. Makes the given calls, and prints all that it saw as JSON.
//
// usage: mcp_client.mjs v1|v2 CALLS URL      the token is in $TOKEN; CALLS is a JSON list of [tool, arguments]

const [generation, calls, url] = process.argv.slice(2);

const { Client, StreamableHTTPClientTransport } =
  generation === "v2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode: "auto" } });
const headers = { Authorization: `Bearer ${process.env.TOKEN}` };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
await client.connect(transport);

// Having listed the tools, the client holds each result to its output schema.
const { tools } = await client.listTools();
const results = [];
for (const [name, args] of JSON.parse(calls)) {
  results.push(await client.callTool({ name, arguments: args }));
}
const revision = generation === "v2" ? client.getNegotiatedProtocolVersion() : transport.protocolVersion;
console.log(JSON.stringify({ revision, tools: tools.map((tool) => tool.name), results }));
await client.close();
