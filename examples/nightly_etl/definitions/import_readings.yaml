workflow: import_readings
description: Page through the sensor API, fetch each reading, and report the bad ones.
schedule: {cron: "30 2 * * *", timezone: Europe/Berlin}
input:
  type: object
  properties:
    api: {type: string, default: "http://127.0.0.1:8765"}
steps:
  - set: {ids: [], page: 1}
  - name: list_ids
    repeat:
      - name: fetch_page
        call: queuety.steps:http
        with:
          url: "{{ state.api }}/readings"
          params: {page: "{{ state.page }}"}
        concurrency_group: sensor_api
        save_as: listing
      - set:
          ids: "{{ state.ids + state.listing.body.ids }}"
          page: "{{ state.listing.body.next_page }}"
    until: state.page is none
  - for_each: state.ids
    as: reading_id
    steps:
      - name: import_one
        steps:
          - name: fetch_reading
            call: queuety.steps:http
            with: {url: "{{ state.api }}/readings/{{ reading_id }}"}
            concurrency_group: sensor_api
            save_as: response
          - call: etl_handlers:parse
            with: {record: "{{ state.response.body }}"}
        catch:
          - set: {id: "{{ reading_id }}", reason: "{{ error.message }}"}
    save_as: results
  - call: etl_handlers:load
output:
  loaded: "{{ state.loaded }}"
  rejected: "{{ state.rejected }}"
