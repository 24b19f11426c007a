import subprocess
import sys

from queuety.web import create_app

# A schema can't say which payloads a definition takes, or which text is a duration.
CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "404", "409", "422"]

[dictionaries]
runs = {{ values = {runs} }}
names = {{ values = ["review", "greet", "gather"] }}
events = {{ values = ["approve", "cancel"] }}

[parameters]
"path.run" = {{ dictionary = "runs", probability = 0.8 }}
"path.name" = {{ dictionary = "names", probability = 0.8 }}
"path.event" = {{ dictionary = "events", probability = 0.8 }}
"""


def test_the_api_keeps_to_its_document(site, serve):
    runs = [site.finish(name, {"name": "x"}).id for name in ("greet", "gather", "review", "talk")]
    (site.folder / "schemathesis.toml").write_text(CONFIG.format(runs=runs))
    url = serve(create_app(site.q, "token")).base_url.join("/api/openapi.json")
    options = "--checks all --seed 1 --max-examples 5 --generation-database none"
    endless = ["--exclude-operation-id", "stream"]  # as long as its run lives
    command = [sys.executable, "-m", "schemathesis.cli", "run", str(url), *options.split()]
    done = subprocess.run(
        [*command, *endless, "--header", "Authorization: Bearer token"],
        cwd=site.folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
