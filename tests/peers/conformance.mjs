// Runs scenarios of the official MCP conformance suite, and prints each check's result as JSON.
//
// usage: conformance.mjs URL FOLDER SCENARIO...      the token is in $TOKEN; results are kept in FOLDER
//
// The suite cannot send a token, so a proxy adds one as a gateway would, and changes nothing else.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";

const [url, folder, ...scenarios] = process.argv.slice(2);

const proxy = createServer((incoming, outgoing) => {
  const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${process.env.TOKEN}`];
  const onward = request(url, { method: incoming.method, headers }, (answer) => {
    answer.pipe(outgoing.writeHead(answer.statusCode, answer.rawHeaders));
  });
  incoming.pipe(onward.on("error", () => outgoing.destroy()));
});
await once(proxy.listen(0, "127.0.0.1"), "listening");
const front = `http://127.0.0.1:${proxy.address().port}/mcp`;

const results = {};
for (const scenario of scenarios) {
  const [name, revision] = scenario.split("@");
  const output = join(folder, scenario);
  const words = ["server", "--url", front, "--scenario", name, "--output-dir", output];
  const suite = spawn("conformance", revision ? [...words, "--spec-version", revision] : words, { stdio: "ignore" });
  await once(suite, "exit");
  const checks = JSON.parse(readFileSync(join(output, readdirSync(output)[0], "checks.json"), "utf8"));
  results[scenario] = checks.map(({ id, status, errorMessage }) => ({ id, status, errorMessage }));
}
console.log(JSON.stringify(results));
proxy.closeAllConnections();
proxy.close();
