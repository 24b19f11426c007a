workflow: research
description: Search every note at once, and answer the session that started this run.
input:
  type: object
  required: [question]
  properties:
    question: {type: string}
steps:
  - call: research_handlers:list_notes
  - for_each: state.notes
    as: note
    steps:
      - call: research_handlers:search_note
    save_as: matches
  - call: research_handlers:rank
  - send: research_done
    target: "{{ run.parent_id }}"
    with: {findings: "{{ state.findings }}"}
on_failure:
  - send: research_failed
    target: "{{ run.parent_id }}"
