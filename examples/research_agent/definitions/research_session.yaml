machine: research_session
description: Research a question, stream an answer, and have it reviewed.
input: {type: object, properties: {}}
events:
  user_message:
    type: object
    required: [message]
    properties:
      message: {type: string, minLength: 1}
  research_done:
    type: object
    required: [findings]
    properties:
      findings: {type: array}
  approve:
    type: object
    required: [approved]
    properties:
      approved: {type: boolean}
initial: awaiting_user
states:
  awaiting_user:
    on:
      user_message:
        to: researching
        set: {question: "{{ event_payload.message }}"}
  researching:
    action:
      start: research
      with: {question: "{{ state.question }}"}
    defer: [approve, reject]
    on:
      research_done:
        to: answering
        set: {findings: "{{ event_payload.findings }}"}
      research_failed: awaiting_user
  answering:
    action: research_handlers:write_answer
    on_done:
      to: awaiting_review
      steps:
        - append:
            transcript: {question: "{{ state.question }}", answer: "{{ state.answer }}"}
  awaiting_review:
    on:
      approve: {to: completed, if: event_payload.approved}
      reject: awaiting_user
    after:
      - delay: 24h
        steps:
          - start: review_reminder
            with: {question: "{{ state.question }}"}
      - delay: 48h
        to: expired
  completed: {terminal: completed}
  expired: {terminal: cancelled}
output:
  answer: "{{ state.answer }}"
