# yaml-language-server: $schema=node_modules/rxhub/docs/config.schema.json
version: 1
sources:
  logs:
    type: eventHubs
    connectionString: ${RXHUB_CONNECTION_STRING}
    eventHub: logs
    steps:
      - splitRecords: [azure_records]
      - drop: { fields: { $.level: Verbose } }
      - groupByKey: $.resourceId
sinks:
  processed:
    type: eventHubs
    connectionString: ${RXHUB_CONNECTION_STRING}
    eventHub: processed
