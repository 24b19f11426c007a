"""A local API of generated readings, with three faults. Start it with `python sensor_api.py`."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

IDS = list(range(1, 13))
PAGE_SIZE = 5


def _routes() -> dict[str, object]:
    readings = {n: {"id": n, "day": f"2027-01-{n:02}", "fahrenheit": str(30 + n)} for n in IDS}
    readings[4]["fahrenheit"] = "n/a"
    readings[7]["fahrenheit"] = "999"
    del readings[11]  # listed, but gone
    routes: dict[str, object] = {f"/readings/{n}": reading for n, reading in readings.items()}
    for page, start in enumerate(range(0, len(IDS), PAGE_SIZE), start=1):
        end = start + PAGE_SIZE
        listing = {"ids": IDS[start:end], "next_page": page + 1 if end < len(IDS) else None}
        routes[f"/readings?page={page}"] = listing
    return routes


class SensorApi(BaseHTTPRequestHandler):
    routes = _routes()

    def do_GET(self) -> None:
        body = json.dumps(self.routes.get(self.path, {"error": "no such reading"})).encode()
        self.send_response(200 if self.path in self.routes else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 8765), SensorApi) as server:
        print(f"Serving on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
