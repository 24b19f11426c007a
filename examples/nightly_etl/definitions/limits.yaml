resources: sensor_limits
groups:
  sensor_api: {concurrency_limit: 4, rate_limit: 10/1s}
