require('./relay.cjs')({
  rxhub: require('rxhub'),
  testing: require('rxhub/testing'),
  otel: require('rxhub/otel'),
  rxjs: require('rxjs'),
  schema: require('rxhub/config.schema.json'),
});
