workflow: order
description: Reserve stock, wait for the payment and ship. A failure undoes what was done.
input:
  type: object
  required: [order_id, product, quantity, country]
  properties:
    order_id: {type: integer}
    product: {type: string}
    quantity: {type: integer, minimum: 1}
    country: {type: string, pattern: "^[A-Z]{2}$"}
idempotency_key: "{{ state.order_id }}"
events:
  payment:
    type: object
    required: [reference, cents]
    properties:
      reference: {type: string}
      cents: {type: integer, minimum: 1}
steps:
  - call: order_handlers:reserve_stock
    compensate:
      - call: order_handlers:release_stock
  - wait_for: payment
    timeout: 30m
    save_as: payment
    compensate:
      - call: order_handlers:refund
  - if: state.payment.cents != state.total_cents
    fail:
      type: WrongAmount
      message: "{{ state.payment.cents }} cents were paid, and {{ state.total_cents }} were due"
  - call: order_handlers:ship
output:
  tracking: "{{ state.tracking }}"
