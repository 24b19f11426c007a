# The queue `slow` is paused until the upgrade, so a run stops at its first call there.
resources: capacity
groups:
  rated: {rate_limit: 1/1h}
  "single:*": {concurrency_limit: 1}
---
workflow: chain
steps:
  - {call: "old_app:report"}
  - {set: {draft: "{{ state.tag }}!", scratch: 1}}
  - {unset: [scratch]}
  - {call: "old_app:work", queue: slow, with: {seen: "{{ state.draft | upper }}"}}
---
workflow: quick
steps:
  - {call: "old_app:work"}
  - {call: "old_app:work", with: {what: second, seen: "{{ state.work }}"}}
output: {result: "{{ state.second }}"}
---
workflow: backoff
steps: [{call: "old_app:flaky", backoff: [1h]}]
---
workflow: buried
steps: [{call: "old_app:flaky", max_attempts: 2, backoff: 0}, {call: "old_app:work"}]
---
workflow: fatal
steps:
  - call: old_app:fatal
    queue: fatal
    compensate: [{call: "old_app:work", with: {what: undo}}]
finally: [{call: "old_app:work", with: {what: close, seen: "{{ run.status }}"}}]
---
workflow: delay
steps: [{delay: "{{ state.minutes }}m"}, {call: "old_app:work"}]
---
workflow: events
steps:
  - {wait_for: [go, more], need: all, save_as: both}
  - {call: "old_app:work", with: {seen: "{{ state.both }}"}}
---
workflow: match
steps:
  - {wait_for: go, match: event_payload.to == state.tag, timeout: 30d, save_as: sent}
  - {call: "old_app:work", with: {seen: "{{ state.sent }}"}}
---
workflow: timeout
steps: [{wait_for: never, timeout: 1h, catch: [{set: {why: "{{ error.type }}"}}]}]
---
workflow: slow
steps: [{call: "old_app:work", queue: slow}]
---
workflow: parent
steps: [{workflow: slow, with: {tag: "{{ state.tag }}"}, save_as: child}]
---
workflow: awaits
steps:
  - {start: quick, with: {tag: "{{ state.tag }}"}, save_as: one}
  - {start: slow, with: {tag: "{{ state.tag }}"}, save_as: two}
  - {wait_for_runs: "[state.one, state.two]", save_as: ends}
  - {unset: [one, two]}
---
workflow: loops
steps:
  - repeat:
      - {set: {page: "{{ state.tag }}{{ iteration }}{{ '.' * 1500 }}"}}
      - {if: iteration == 3, call: "old_app:work", queue: slow, with: {seen: "{{ iteration }}"}}
    until: iteration == 4
    save_as: passes
---
workflow: loops_unsaved
steps:
  - repeat:
      - {if: iteration == 3, call: "old_app:work", queue: slow, with: {seen: "{{ iteration }}"}}
      - {set: {page: "{{ state.tag }}{{ iteration }}{{ '.' * 1500 }}"}}
    while: iteration < 5
---
workflow: switch
steps:
  - switch:
      - {if: state.tag == 'other', fail: wrong case}
      - steps: [{call: "old_app:work", queue: slow}, {stop: true}]
  - {fail: not stopped}
---
workflow: graph
steps:
  - parallel:
      - {name: a, call: "old_app:work", with: {what: a}}
      - {name: b, call: "old_app:work", queue: slow, with: {what: b}}
      - {name: c, call: "old_app:work", depends_on: [a, b], with: {seen: "{{ [state.a, state.b] }}"}}
    save_as: all
---
workflow: race
steps:
  - parallel:
      - {call: "old_app:broken"}
      - {call: "old_app:work", queue: slow}
      - {delay: 300d}
    need: any
    save_as: winner
---
workflow: items
steps:
  - for_each: state.names
    concurrency: 2
    steps:
      - {call: "old_app:work", with: {seen: "{{ item }}"}}
      - {if: index > 0, call: "old_app:work", queue: slow, with: {seen: "{{ state.work }}"}}
    save_as: all
---
workflow: items_failed
steps:
  - for_each: state.names
    concurrency: 1
    steps: [{call: "old_app:flaky", max_attempts: 1, with: {seen: "{{ item }}"}}]
    save_as: all
---
workflow: items_matched
steps:
  - for_each: state.names
    steps: [{wait_for: pick, match: event_payload.name == item}]
    save_as: all
---
workflow: wide
steps:
  - for_each: range(503)
    steps: [{call: "old_app:work", queue: slow, with: {seen: "{{ item }}"}}]
    save_as: all
---
workflow: catch
steps:
  - call: old_app:broken
    catch: [{call: "old_app:work", queue: slow, with: {seen: "{{ error.message }}"}}]
---
workflow: rethrow
steps: [{call: "old_app:flaky", max_attempts: 1, catch: [{fail: "{{ error }}"}]}]
---
workflow: saga
steps:
  - call: old_app:work
    with: {what: a}
    compensate: [{call: "old_app:work", with: {what: undo, seen: "{{ state.a }}"}}]
  - call: old_app:work
    with: {what: b}
    compensate: [{call: "old_app:work", queue: slow, with: {what: undo, seen: "{{ state.b }}"}}]
  - {call: "old_app:broken"}
---
workflow: saga_failed
steps:
  - call: old_app:work
    compensate:
      - {call: "old_app:work", with: {what: first}}
      - {call: "old_app:flaky", max_attempts: 1, with: {seen: "{{ state.first }}"}}
  - {fail: on purpose}
---
workflow: on_failure
steps: [{fail: "no {{ state.tag }}"}]
on_failure: [{call: "old_app:work", queue: slow, with: {seen: "{{ error.message }}"}}]
---
workflow: finally
steps: [{call: "old_app:work"}]
finally: [{call: "old_app:work", queue: slow, with: {what: close, seen: "{{ run.status }}"}}]
output: {result: "{{ state.work }}"}
---
workflow: output_failed
steps: [{call: "old_app:work"}]
finally: [{call: "old_app:work", with: {what: close}}]
output: {result: "{{ state.close }}"}
---
workflow: deadline
deadline: 1h
steps: [{wait_for: never}]
---
workflow: large
steps:
  - {set: {more: "{{ state.text | upper }}"}}
  - for_each: "[1, 2]"
    steps:
      - call: old_app:work
        compensate: [{call: "old_app:work", with: {what: undo, seen: "{{ state.more[:9] }}{{ item }}"}}]
  - parallel:
      - steps:
          - {set: {own: "{{ state.text | title }}"}}
          - {call: "old_app:work", queue: slow, with: {seen: "{{ state.own[:9] }}{{ state.more[-9:] }}"}}
  - {fail: on purpose}
---
workflow: many_owed
steps:
  - for_each: "[1, 2, 3]"
    steps:
      - {set: {own: "{{ item }}{{ '.' * 1500 }}"}}
      - call: old_app:work
        compensate: [{call: "old_app:work", with: {what: undo, seen: "{{ state.own[:3] }}"}}]
  - {call: "old_app:work", queue: slow}
  - {fail: on purpose}
---
workflow: lookalike
steps:
  - {set: {copy: "{{ state.data }}"}}
  - {call: "old_app:echo", with: {value: "{{ state.data }}"}}
  - {wait_for: more, save_as: sent}
  - {call: "old_app:work", with: {seen: "{{ [state.copy, state['$stored'], state.sent] }}"}}
output: {$stored: "{{ state.data }}"}
---
workflow: rated
steps: [{call: "old_app:work", concurrency_group: rated}]
---
workflow: single
steps: [{call: "old_app:fatal", queue: fatal, concurrency_group: "single:{{ 'x' }}"}]
---
workflow: hourly
schedule: {every: 1h, payload: {tag: hourly}}
steps: [{call: "old_app:work"}]
---
workflow: sums
steps:
  - {set: {sum: "{{ 1 + 1 }}"}}
  - {if: 1 + 1 == 2, set: {entered: true}}
  - {if: 1 + 1 == 3, set: {skipped: false}}
  - {repeat: [{set: {until: "{{ iteration }}"}}], until: iteration == 1 + 1}
  - {repeat: [{set: {while: "{{ iteration }}"}}], while: iteration < 1 + 1}
  - {for_each: range(1 + 1), steps: [{set: {n: "{{ item }}"}}], save_as: items}
  - {wait_for: go, match: event_payload.n == 1 + 1}
  - {fail: "{{ 1 + 1 }}", catch: [{set: {why: "{{ error.message }}"}}]}
output: {sum: "{{ 1 + 1 }}"}
---
machine: summing
states:
  start:
    on_done:
      - {if: 1 + 1 == 3, to: wrong}
      - {if: 1 + 1 == 2, to: open, set: {sum: "{{ 1 + 1 }}"}}
  open:
    after: [{delay: "{{ 1 + 1 }}h", to: done}]
  wrong: {terminal: failed}
  done: {terminal: completed}
---
machine: ticket
on:
  note: {set: {note: "{{ event_payload.to }}"}}
states:
  open:
    defer: [more]
    on:
      go: {to: working, save_as: request, steps: [{set: {begun: true}}]}
  working:
    action: {call: "old_app:work", queue: slow, with: {seen: "{{ event_payload }}"}}
    on_done: review
  review:
    on:
      more: {to: done, save_as: review}
  done: {terminal: completed}
output: {review: "{{ state.review }}"}
---
machine: guarded
states:
  open:
    on_done: {to: done, guard: "old_app:Allows"}
  done: {terminal: completed}
---
machine: timed
after: [{delay: 300d, to: late}]
states:
  open:
    action: {call: "old_app:work", queue: slow}
    after: [{delay: 1s, to: resting, interrupt: false}]
  resting:
    after: [{delay: 1h, to: done, set: {rested: "{{ state.work }}"}}]
  late: {terminal: failed}
  done: {terminal: completed}
---
machine: fragile
states:
  open:
    action: {call: "old_app:flaky", max_attempts: 1}
    on_done: done
  done: {terminal: completed}
---
workflow: batch
steps:
  - parallel:
      - {call: "old_app:work", queue: slow, with: {what: a}}
      - {call: "old_app:work", queue: slow, with: {what: b, seen: "{{ state.tag }}"}}
---
workflow: batch_nested
deadline: 300d
steps:
  - steps:
      - parallel:
          - parallel:
              - {call: "old_app:work", queue: slow, with: {what: a}}
          - {call: "old_app:work", queue: slow, with: {what: b, seen: "{{ state.tag }}"}}
---
machine: batch_machine
states:
  open:
    after: [{delay: 300d, to: done}]
    action:
      parallel:
        - {call: "old_app:work", queue: slow, with: {what: a}}
        - {call: "old_app:work", queue: slow, with: {what: b, seen: "{{ state.tag }}"}}
    on_done: done
  done: {terminal: completed}
---
workflow: batch_saga
steps:
  - parallel:
      - call: old_app:echo
        with: {value: 1}
        compensate: [{call: "old_app:work", with: {what: undo}}]
      - call: old_app:echo
        with: {value: 2}
        compensate: [{call: "old_app:work", queue: slow, with: {what: undo}}]
  - {fail: on purpose}
