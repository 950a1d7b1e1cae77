# yaml-language-server: $schema=node_modules/rxhub/docs/config.schema.json
# Prints a line when one user has failed to sign in ten times in five minutes. It reads Entra ID's sign-in logs.
# The line comes 15 to 20 minutes after the burst. To try it out, shorten size, hop and maxLateness.
version: 1
sources:
  signIns:
    type: eventHubs
    connectionString: ${RXHUB_CONNECTION_STRING}
    eventHub: sign-ins
    steps:
      - splitRecords: [azure_records]
      - keep: { fields: { $.resultType: [50126, 50053] } } # a wrong password, or a locked account
      - distinct: { name: once, by: $.properties.id, ttl: 1h } # a record may be exported twice
      - groupByKey: $.properties.userPrincipalName
      - window:
          name: failures
          size: 5m
          hop: 1m # so a burst is told of once for each window that holds it, up to five times
          time: $.time
          maxLateness: 15m # logs reach the hub minutes after the fact, and each window waits this long
          aggregates: { failures: count, addresses: { distinct: $.callerIpAddress } }
      - keep: { fields: { $.value.failures: { gte: 10 } } }
sinks:
  alerts: { type: stdout }
