workflow: expressions
x-step: &step
  call: benchmarks.handlers:step_with
  if: state.user >= 0
  with: {user: "{{ state.user }}", label: "user {{ state.user }}"}
steps: [*step, *step, *step, *step, *step]
---
workflow: classes
x-step: &step {call: "benchmarks.handlers:ClassStep"}
steps: [*step, *step, *step, *step, *step]
---
workflow: coroutines
x-step: &step {call: "benchmarks.handlers:async_step"}
steps: [*step, *step, *step, *step, *step]
---
workflow: logging
x-step: &step {call: "benchmarks.handlers:logging_step"}
steps: [*step, *step, *step, *step, *step]
---
workflow: children
x-step: &step {workflow: job}
steps: [*step, *step, *step, *step, *step]
---
workflow: limited
x-step: &step
  call: benchmarks.handlers:step
  concurrency_group: "tenant:{{ state.user }}"
  concurrency_limit: 2
steps: [*step, *step, *step, *step, *step]
---
workflow: one_group
x-step: &step {call: "benchmarks.handlers:step", concurrency_group: shared, concurrency_limit: 16}
steps: [*step, *step, *step, *step, *step]
---
machine: guards
x-guard: &guard benchmarks.handlers:allow
states:
  one: {on_done: {to: two, guard: *guard}}
  two: {on_done: {to: three, guard: *guard}}
  three: {on_done: {to: four, guard: *guard}}
  four: {on_done: {to: five, guard: *guard}}
  five: {on_done: {to: done, guard: *guard}}
  done: {terminal: completed}
---
machine: counter
states:
  counting:
    on:
      tick: {to: counting, set: {count: "{{ state.count + 1 }}"}}
      finish: done
  done: {terminal: completed}
---
workflow: compute
steps: [{call: "benchmarks.handlers:compute"}]
---
workflow: wait
steps: [{call: "benchmarks.handlers:wait"}]
---
workflow: single_file
steps: [{call: "benchmarks.handlers:wait", concurrency_group: narrow, concurrency_limit: 1}]
