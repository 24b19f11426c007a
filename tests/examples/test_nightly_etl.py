import importlib
import threading
from http.server import ThreadingHTTPServer


def test_good_records_load_and_bad_ones_are_reported(project, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    q = project("examples/nightly_etl")
    q.pause_schedule("import_readings")  # at 02:30 it would call the default address
    api = importlib.import_module("sensor_api").SensorApi
    with ThreadingHTTPServer(("127.0.0.1", 0), api) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        run = q.dispatch("import_readings", {"api": f"http://127.0.0.1:{server.server_port}"})
        q.work(drain=True)
        server.shutdown()
    output = q.status(run).output
    reasons = {record["id"]: record["reason"] for record in output["rejected"]}
    assert (output["loaded"], list(reasons)) == (9, [4, 7, 11])
    assert "'n/a'" in reasons[4]
    assert "out of range" in reasons[7]
    assert "404" in reasons[11]
