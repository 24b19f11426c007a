# This one installs queuety in an environment of its own, where a project's handlers can't import.
- id: queuety-lint
  name: queuety lint
  description: Check workflow and machine definitions, without importing their handlers.
  entry: queuety lint --no-import
  language: python
  files: (?i)(^|/)definitions/.*\.ya?ml$
  require_serial: true

# A change to a handler can break any definition, so this one always checks them all.
- id: queuety-lint-handlers
  name: queuety lint, with handlers
  description: Check definitions against their handlers, with the project's own queuety.
  entry: queuety lint
  language: system
  files: (?i)\.(ya?ml|py)$
  pass_filenames: false
