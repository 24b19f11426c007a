"""Run mixed work while workers and the database fail, then check that nothing was lost."""

import shutil
import sys
import time
from dataclasses import asdict
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.bench import Bench
from benchmarks.chaos.trial import DEFINITIONS, Plan, Trial
from benchmarks.databases import KINDS, Databases, parser_for
from benchmarks.markdown import table_head, table_row

_FAULTS = {
    "kill_worker": "workers killed",
    "kill_supervisor": "supervisors killed",
    "stall": "stalls",
    "crash_database": "database crashes",
}
_MOST_SHOWN = 20


def try_on(databases: Databases, kind: str, plan: Plan) -> bool:
    """Prints its row. Where the audit finds a problem, the workers' log and marks are kept."""
    folder, began = Path(mkdtemp(prefix="queuety-chaos-")), time.monotonic()
    with databases.fresh(kind) as db, Bench(db, DEFINITIONS) as bench:
        trial = Trial(bench, databases.cluster if kind == "postgresql" else None, folder, plan)
        audit = trial.run()
        problems = audit.problems()
    counts = [len(audit.runs), *(trial.faults[name] for name in _FAULTS), len(audit.recorded)]
    counts += [audit.attempts_lost(), len(problems), round(time.monotonic() - began)]
    print(table_row([KINDS[kind], *(f"{count:,}" for count in counts)]), flush=True)
    if problems:
        print(*problems[:_MOST_SHOWN], f"See {folder}", sep="\n", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return not problems


def main() -> None:
    parser = parser_for("benchmarks.chaos", __doc__)
    for name, default in asdict(Plan()).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = vars(parser.parse_args())
    kinds = options.pop("databases")
    titles = ["results recorded", "attempts lost", "problems", "seconds"]
    print(table_head("database", "runs, with children", *_FAULTS.values(), *titles))
    with Databases() as databases:
        passed = [try_on(databases, kind, Plan(**options)) for kind in kinds]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
