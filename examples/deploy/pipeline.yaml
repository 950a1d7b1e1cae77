# The Dockerfile, the unit and the manifest all run this file. Each of them sets the two variables.
# The file hub-connection holds a connection string of the namespace, with Listen and Send. Make the three hubs first,
# and the consumer group on the two that are read.
version: 1
stateFolder: ${STATE_DIRECTORY}
secrets:
  default:
    type: folder
    path: ${CREDENTIALS_DIRECTORY}
# The process needs 150 MB plus twice this, and room for any lookup tables. Change its memory limit with it.
maxBufferBytes: 256MB
sources:
  logs:
    type: eventHubs
    connectionString: $secret{id=hub-connection}
    eventHub: [sign-ins, audit]
    consumerGroup: rxhub
    # The time that the process is given to stop must be longer.
    drainTimeout: 30s
    steps:
      - splitRecords
sinks:
  processed:
    type: eventHubs
    connectionString: $secret{id=hub-connection}
    eventHub: processed
