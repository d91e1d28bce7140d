// The peer's collector: node-opcua, encrypted, into VictoriaMetrics in one batch a second.
// Usage: node collector.mjs OPCUA_URL TAGS VICTORIA_URL
import {
  AttributeIds,
  MessageSecurityMode,
  OPCUACertificateManager,
  OPCUAClient,
  SecurityPolicy,
  TimestampsToReturn,
} from "node-opcua";

const [url, tags, victoria] = process.argv.slice(2);
const PER_SUBSCRIPTION = 5000;

const client = OPCUAClient.create({
  securityMode: MessageSecurityMode.SignAndEncrypt,
  securityPolicy: SecurityPolicy.Basic256Sha256,
  clientCertificateManager: new OPCUACertificateManager({ rootFolder: "pki", automaticallyAcceptUnknownCertificate: true }),
  endpointMustExist: false,
});
await client.connect(url);
const session = await client.createSession();
const space = (await session.readNamespaceArray()).indexOf("urn:tagbridge:load");

let lines = [];
for (let first = 0; first < tags; first += PER_SUBSCRIPTION) {
  const subscription = await session.createSubscription2({
    requestedPublishingInterval: 1000,
    requestedMaxKeepAliveCount: 10,
    requestedLifetimeCount: 100,
    maxNotificationsPerPublish: 0,
    publishingEnabled: true,
  });
  const items = Array.from({ length: Math.min(PER_SUBSCRIPTION, tags - first) }, (_, n) => ({
    nodeId: `ns=${space};i=${first + n + 1}`,
    attributeId: AttributeIds.Value,
  }));
  const group = await subscription.monitorItems(items, { samplingInterval: 1000, queueSize: 10 }, TimestampsToReturn.Source);
  group.on("changed", (_, { value, sourceTimestamp }, n) => {
    lines.push(`reading{tag="${first + n}"} ${value.value} ${sourceTimestamp.getTime()}\n`);
  });
}

setInterval(async () => {
  const body = lines.join("");
  lines = [];
  const response = await fetch(`${victoria}/api/v1/import/prometheus`, { method: "POST", body });
  if (!response.ok) throw new Error(`VictoriaMetrics answered ${response.status}`);
}, 1000);
