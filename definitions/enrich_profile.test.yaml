test: a flaky source is retried alone
definition: enrich_profile
payload: {user_id: 42}
mocks:
  examples.profile:fetch_payment_history:
    - raises: ConnectionError
    - returns: {payments: ["19.90", "0.10"]}
steps:
  - expect:
      status: completed
      state: {profile: {handle: user42, total_spent: "20.00"}}
      calls:
        examples.profile:fetch_payment_history: 2
        examples.profile:fetch_social_profile: 1
        examples.profile:merge_and_save: 1
---
test: nothing is saved while a source stays down
definition: enrich_profile
payload: {user_id: 42}
mocks:
  examples.profile:fetch_payment_history: {raises: ConnectionError}
steps:
  - expect:
      status: failed
      error: {type: ConnectionError}
      calls:
        examples.profile:fetch_payment_history: 5
        examples.profile:merge_and_save: 0
