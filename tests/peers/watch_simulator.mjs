// Prints, as JSON, what node-opcua's client finds by browsing a server, and the first changes of each variable.

const answer = (value) => process.stdout.write(`${JSON.stringify(value)}\n`);
console.log = console.error;
const ua = await import("node-opcua");

const [url, folder, ...paths] = process.argv.slice(2);
const client = ua.OPCUAClient.create({
  endpointMustExist: false,
  clientCertificateManager: new ua.OPCUACertificateManager({ rootFolder: folder }),
});

async function find(session, path) {
  let node = "RootFolder";
  for (const name of path.split("/")) {
    const { references } = await session.browse(node);
    node = references.find((reference) => reference.browseName.name === name).nodeId;
  }
  return node;
}

async function twoValues(subscription, nodeId) {
  const item = ua.ClientMonitoredItem.create(subscription, { nodeId }, { samplingInterval: 100, queueSize: 10 });
  const values = [];
  await new Promise((resolve, reject) => {
    item.on("err", reject);
    item.on("changed", ({ value }) => values.push(value.value) === 2 && resolve());
  });
  return values.slice(0, 2);
}

const parameters = { requestedPublishingInterval: 100, publishingEnabled: true };
await client.withSubscriptionAsync(url, parameters, async (session, subscription) => {
  const watch = async (path) => twoValues(subscription, await find(session, path));
  answer(await Promise.all(paths.map(watch)));
});
process.exit(0);
