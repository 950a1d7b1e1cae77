// Uses every entry point, as loaded by the caller, and prints what came of it.
module.exports = async function relay({ rxhub, testing, otel, rxjs, schema }) {
  const telemetry = otel.startTelemetry();
  const hub = await testing.startLocalHub({ hubs: { in: 1, out: 1 } });
  const { connectionString } = hub;
  hub.publish('in', ['{"records":[{"n":1},{"n":2}]}']);
  const source = rxhub.fromEventHubs({
    connectionString,
    eventHub: 'in',
    startPosition: 'earliest',
    stopWhenCaughtUp: true,
  });
  await rxjs.lastValueFrom(
    source.pipe(
      rxhub.splitRecords(['azure_records']),
      rxhub.batchWindow(),
      rxhub.sendBatches(rxhub.toEventHubs({ connectionString, eventHub: 'out' })),
    ),
  );
  const bodies = hub.events('out').map(({ body }) => body.toString());
  await hub.close();
  await telemetry.shutdown();
  const sharesRxjs = source instanceof rxjs.Observable;
  console.log(JSON.stringify({ node: process.versions.node, bodies, sharesRxjs, schema }));
};
