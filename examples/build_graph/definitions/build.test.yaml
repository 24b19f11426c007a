test: the program builds and runs
definition: build
steps:
  - expect: {status: completed, output: {smoke_test: 3 go}, calls: {"queuety.steps:shell": 4}}
---
test: nothing is kept when a command fails
definition: build
mocks:
  build_handlers:prepare_workspace: {returns: {workspace: unused}}
  queuety.steps:shell: {raises: CommandFailed}
steps:
  - expect: {status: failed, calls: {"build_handlers:keep_archive": 0}}
