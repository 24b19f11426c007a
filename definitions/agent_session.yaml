# yaml-language-server: $schema=../schemas/machine.schema.json
machine: agent_session
version: agent-session.v1
description: Turn a user's message into a plan, and have the plan reviewed.
input:
  type: object
  properties:
    thread_id: {type: integer, default: 0}
events:
  user_message:
    type: object
    required: [message]
    properties:
      message: {type: string, minLength: 1}
  approve:
    type: object
    required: [approved]
    properties:
      approved: {type: boolean}
initial: awaiting_user
states:
  awaiting_user:
    on:
      user_message: planning
  planning:
    action: examples.agent:PlanSessionAction
    on:
      planned: awaiting_review
  awaiting_review:
    on:
      approve:
        to: completed
        guard: examples.agent:ReviewApprovedGuard
        save_as: review
      reject: awaiting_user
    after:
      - delay: 24h
        steps:
          - start: remind_reviewer
            with: {thread_id: "{{ state.thread_id }}"}
      - delay: 48h
        to: expired
  completed: {terminal: completed}
  expired: {terminal: cancelled}
