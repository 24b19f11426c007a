"""Measure what the comparison with peers leaves out. Each figure is printed with its target."""

from itertools import product

from benchmarks.databases import KINDS, Databases, parser_for
from benchmarks.markdown import table_head, table_row
from benchmarks.wide import commands, features, footprint, growth, scale, upgrading
from benchmarks.wide.case import Setting

CASES = {
    case.__name__: case
    for case in (
        scale.full_database,
        scale.old_machine,
        scale.tenants,
        scale.full_group,
        features.features,
        features.processes,
        features.spread,
        footprint.memory,
        footprint.idle,
        footprint.large_fanout,
        growth.conversation,
        growth.growing_list,
        growth.append,
        growth.rewind,
        growth.checkpoints,
        upgrading.upgrade,
        commands.start_up,
        commands.many_files,
    )
}


def main() -> None:
    parser = parser_for("benchmarks.wide", __doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    for name in set(options.cases) - CASES.keys():
        parser.error(f"there is no case {name!r}; choose from {', '.join(CASES)}")
    print(table_head("database", "case", "measures", "figure", "target", "result"))
    with Databases() as databases:
        for kind, name in product(options.databases, options.cases or CASES):
            for figure in CASES[name](Setting(databases, kind, options.scale)):
                cells = [KINDS[kind], name, figure.what, figure.value, figure.target]
                print(table_row([*cells, "met" if figure.met else "missed"]), flush=True)


if __name__ == "__main__":
    main()
