# yaml-language-server: $schema=../schemas/workflow.schema.json
workflow: enrich_profile
version: 1
description: Look a user up in three sources at once, and merge what they say.
input:
  type: object
  required: [user_id]
  properties:
    user_id: {type: integer, minimum: 0}
steps:
  - call: examples.profile:fetch_user
  - name: enrich
    parallel:
      - call: examples.profile:fetch_social_profile
      - call: examples.profile:fetch_payment_history
        max_attempts: 5
      - call: examples.profile:fetch_activity_log
  - call: examples.profile:merge_and_save
