workflow: chain
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - call: benchmarks.chaos.handlers:add
  - call: benchmarks.chaos.handlers:add_async
  - call: benchmarks.chaos.handlers:add
  - call: benchmarks.chaos.handlers:add
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
workflow: parallel
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - call: benchmarks.chaos.handlers:add
  - parallel:
      - {call: "benchmarks.chaos.handlers:add", with: {by: 1}, save_as: a}
      - {call: "benchmarks.chaos.handlers:add", with: {by: 2}, save_as: b}
      - {call: "benchmarks.chaos.handlers:add_async", with: {by: 3}, save_as: c}
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ [state.a.total, state.b.total, state.c.total] }}"}
---
workflow: fanout
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - for_each: "[0, 1, 2, 3, 4, 5]"
    concurrency: 4
    steps: [{call: "benchmarks.chaos.handlers:add", with: {by: "{{ item }}"}}]
    save_as: parts
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.parts | map(attribute='total') }}"}
---
workflow: race
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - need: any
    parallel:
      - call: benchmarks.chaos.handlers:add
      - call: benchmarks.chaos.handlers:add_async
      - delay: 1h
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
workflow: loop
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - repeat: [{call: "benchmarks.chaos.handlers:add"}]
    until: iteration == 2
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
workflow: parent
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - workflow: chain
    with: {total: "{{ state.total }}"}
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
workflow: waits
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - delay: 200ms
  - wait_for: go
  - call: benchmarks.chaos.handlers:add
  - {wait_for: never, timeout: 200ms, catch: []}
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
workflow: saga
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - call: benchmarks.chaos.handlers:add
    compensate:
      - call: benchmarks.chaos.handlers:report
        with: {result: "{{ state.total }}"}
  - call: benchmarks.chaos.handlers:add
    compensate: [{call: "benchmarks.chaos.handlers:add", with: {by: -1}}]
  - fail: out of stock
---
workflow: limited
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - call: benchmarks.chaos.handlers:add
    name: limited
    concurrency_group: "lane:{{ state.total % 2 }}"
    concurrency_limit: 2
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
workflow: spawner
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - call: benchmarks.chaos.handlers:spawn
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
workflow: flaky
defaults: {max_attempts: 20, backoff: [50ms]}
steps:
  - call: benchmarks.chaos.handlers:add
  - call: benchmarks.chaos.handlers:add_at_third_attempt
  - call: benchmarks.chaos.handlers:report
    with: {result: "{{ state.total }}"}
---
machine: review
defaults: {max_attempts: 20, backoff: [50ms]}
states:
  draft:
    on: {submit: checking}
  checking:
    action: benchmarks.chaos.handlers:add
    on_done: in_review
  in_review:
    on:
      decide: {to: closing, guard: "benchmarks.chaos.handlers:is_approved", save_as: decision}
  closing:
    action:
      - call: benchmarks.chaos.handlers:add
        with: {by: "{{ state.decision.by }}"}
      - call: benchmarks.chaos.handlers:report
        with: {result: "{{ state.total }}"}
    on_done: closed
  closed: {terminal: completed}
