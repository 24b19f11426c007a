test: a researched answer is approved
definition: research_session
steps:
  - send: user_message
    payload: {message: What survives a restart?}
  - expect: {current_state: awaiting_review}
  - send: approve
    payload: {approved: true}
  - expect:
      status: completed
      output: {answer: "A timer is stored in the database, so it survives a restart. [timers]"}
---
test: a rejected answer goes back to the user
definition: research_session
steps:
  - send: user_message
    payload: {message: What is a guard?}
  - send: reject
  - expect: {current_state: awaiting_user}
---
test: failed research goes back to the user
definition: research_session
mocks:
  research_handlers:list_notes: {raises: OSError}
steps:
  - send: user_message
    payload: {message: What is a guard?}
  - expect: {current_state: awaiting_user, calls: {"research_handlers:list_notes": 3}}
---
test: an unanswered review gets a reminder, then expires
definition: research_session
steps:
  - send: user_message
    payload: {message: What is a guard?}
  - advance: 24h
  - expect: {current_state: awaiting_review, calls: {"research_handlers:remind": 1}}
  - advance: 24h
  - expect: {status: cancelled, current_state: expired}
