machine: conversation
states:
  listening:
    on:
      message:
        to: answering
        set: {messages: "{{ state.messages + [event_payload] }}"}
      finish: done
  answering: {action: "benchmarks.handlers:answer", on_done: listening}
  done: {terminal: completed}
---
workflow: growing_by_set
steps:
  - repeat: [set: {items: "{{ state.items + [{'n': iteration, 'of': 'the loop'}] }}"}]
    until: iteration + 1 == state.passes
    max_iterations: 1000000
---
workflow: growing_by_handler
steps:
  - repeat: [call: "benchmarks.handlers:add_item"]
    until: iteration + 1 == state.passes
    max_iterations: 1000000
---
workflow: growing_by_append
steps:
  - repeat: [append: {items: {n: "{{ iteration }}", of: the loop}}]
    until: iteration + 1 == state.passes
    max_iterations: 1000000
---
workflow: counting
steps:
  - repeat: [call: "benchmarks.handlers:step"]
    until: iteration + 1 == state.passes
    max_iterations: 1000000
