# yaml-language-server: $schema=../schemas/workflow.schema.json
workflow: remind_reviewer
version: 1
description: Write a reminder for a plan that has waited a day. An agent session starts it.
input:
  type: object
  properties:
    thread_id: {type: integer, default: 0}
steps:
  - call: examples.agent:write_reminder
