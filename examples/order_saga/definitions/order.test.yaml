test: a paid order ships
definition: order
payload: {order_id: 1042, product: kettle, quantity: 2, country: DE}
mocks:
  order_handlers:reserve_stock: {returns: {total_cents: 5000}}
  order_handlers:ship: {returns: {tracking: DE-000001}}
steps:
  - expect: {status: waiting}
  - send: payment
    payload: {reference: pay-1, cents: 5000}
  - expect: {status: completed, output: {tracking: DE-000001}}
---
test: an unpaid order gives its stock back
definition: order
payload: {order_id: 1042, product: kettle, quantity: 2, country: DE}
mocks:
  order_handlers:reserve_stock: {returns: {total_cents: 5000}}
  order_handlers:release_stock: {returns: null}
steps:
  - advance: 30m
  - expect:
      status: failed
      error: {type: Timeout}
      calls: {"order_handlers:release_stock": 1, "order_handlers:refund": 0}
---
test: a wrong amount is refunded
definition: order
payload: {order_id: 1042, product: kettle, quantity: 2, country: DE}
mocks:
  order_handlers:reserve_stock: {returns: {total_cents: 5000}}
  order_handlers:release_stock: {returns: null}
  order_handlers:refund: {returns: null}
steps:
  - send: payment
    payload: {reference: pay-1, cents: 50}
  - expect:
      status: failed
      error: {type: WrongAmount}
      calls: {"order_handlers:release_stock": 1, "order_handlers:refund": 1}
