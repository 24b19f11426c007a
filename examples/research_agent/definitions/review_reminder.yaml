workflow: review_reminder
description: Say that an answer has waited a day for its review.
input:
  type: object
  required: [question]
  properties:
    question: {type: string}
steps:
  - call: research_handlers:remind
