test: every page is read, and a good record is loaded
definition: import_readings
mocks:
  queuety.steps:http:
    - returns: {status: 200, headers: {}, body: {ids: [], next_page: 2}}
    - returns: {status: 200, headers: {}, body: {ids: [1], next_page: null}}
    - returns: {status: 200, headers: {}, body: {id: 1, day: 2027-01-01, fahrenheit: "50"}}
steps:
  - expect: {status: completed, output: {loaded: 1, rejected: []}}
---
test: a bad record is reported, and the run completes
definition: import_readings
mocks:
  queuety.steps:http:
    - returns: {status: 200, headers: {}, body: {ids: [7], next_page: null}}
    - returns: {status: 200, headers: {}, body: {id: 7, day: 2027-01-01, fahrenheit: "999"}}
steps:
  - expect:
      status: completed
      output: {loaded: 0, rejected: [{id: 7, reason: 999 °F is out of range}]}
