workflow: build
description: Check, test and package a Python program. Each step starts once those it needs are done.
input:
  type: object
  properties:
    source: {type: string, default: src}
defaults: {max_attempts: 1, timeout: 2m}
steps:
  - call: build_handlers:prepare_workspace
  - parallel:
      - name: compile
        call: queuety.steps:shell
        with:
          argv: [python3, -m, compileall, -b, app]
          cwd: "{{ state.workspace }}"
        save_as: compiled
      - name: test
        call: queuety.steps:shell
        with:
          argv: [python3, -B, -m, doctest, app/wordcount.py]
          cwd: "{{ state.workspace }}"
        save_as: tested
      - name: package
        depends_on: [compile, test]
        call: queuety.steps:shell
        with:
          argv: [python3, -m, zipapp, app, --output, app.pyz]
          cwd: "{{ state.workspace }}"
        save_as: packaged
      - name: smoke_test
        depends_on: [package]
        call: queuety.steps:shell
        with:
          argv: [python3, app.pyz]
          cwd: "{{ state.workspace }}"
          stdin: go go go
        save_as: smoke
      - name: keep
        depends_on: [package]
        call: build_handlers:keep_archive
  - call: build_handlers:remove_workspace
output:
  sha256: "{{ state.sha256 }}"
  smoke_test: "{{ state.smoke.stdout | trim }}"
