workflow: chain
x-step: &step {call: "benchmarks.handlers:step"}
steps: [*step, *step, *step, *step, *step]
---
workflow: parallel
x-step: &step {call: "benchmarks.handlers:step"}
steps: [*step, {parallel: [*step, *step, *step]}, *step]
---
workflow: fanout
steps:
  - for_each: state.items
    steps: [{call: "benchmarks.handlers:step"}]
    save_as: results
---
workflow: events
x-step: &step {wait_for: tick}
steps: [*step, *step, *step, *step, *step]
---
workflow: job
steps: [{call: "benchmarks.handlers:step"}]
---
workflow: latency
description: >-
  The peers stop the clock once their fifth step is committed.
  A sixth step reads the time at that same point.
x-step: &step {call: "benchmarks.handlers:step"}
steps: [*step, *step, *step, *step, *step, *step]
---
workflow: io
x-step: &step {call: "benchmarks.handlers:wait"}
steps: [*step, *step, *step]
---
workflow: io_async
x-step: &step {call: "benchmarks.handlers:async_wait"}
steps: [*step, *step, *step]
