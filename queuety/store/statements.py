"""Named statements: built with SQLAlchemy Core, compiled once, and run by the driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from sqlalchemy import ColumnElement, Table, Text, bindparam, literal_column, select, true
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

R = TypeVar("R", bound=tuple[Any, ...])


class Query(Generic[R]):
    """Wraps a function that builds a statement. It is first called when the query is first run.

    Decorate that function with `@returns(ROW)`, or with `@Query` if it returns no rows.
    """

    def __init__(
        self: "Query[Any]", build: Callable[[], Any], row: type[tuple[Any, ...]] = tuple
    ) -> None:
        self.build, self.row = build, row
        # This skips the named tuple's own constructor, which is Python code and much slower.
        self.make_row: Callable[[Any], R] = partial(tuple.__new__, row)


def returns(row: type[R]) -> Callable[[Callable[[], Any]], Query[R]]:
    """Declare a query whose columns are the fields of the named tuple `row`, in that order."""
    return partial(Query, row=row)


class Id(NamedTuple):
    """The row of any query that selects only ids."""

    id: str


@dataclass(frozen=True, eq=False)
class Put:
    """Inserts many rows. A row whose key exists is an error, unless an option below is set."""

    table: Table
    columns: Sequence[str]  # in the table's order, which is how SQLite's statement lists them
    keep: bool = False  # keep the old row as it is
    replace: Sequence[str] = ()  # overwrite these columns of the old row
    add: Sequence[str] = ()  # add the new values to these columns of the old row


@dataclass(frozen=True, eq=False)
class Drop:
    """Deletes many rows, each given as its id."""

    table: Table


# Changes to write together, each with its rows.
Batch: TypeAlias = Sequence[tuple[Put | Drop, Sequence[Any]]]


def fixed(value: str | int) -> ColumnElement[Any]:
    """A constant written into the SQL. A parameter would keep a partial index from matching."""
    return literal_column(repr(value))


class Among(FunctionElement[Any]):
    """`column` is in a list of text, given as one parameter, or in what a subquery selects."""

    inherit_cache = True

    def __init__(self, column: ColumnElement[Any], source: Any) -> None:
        self.listed = isinstance(source, str)
        values = bindparam(source, type_=Text) if self.listed else source.scalar_subquery()
        super().__init__(column, values)


class _Listed(FunctionElement[Any]):
    inherit_cache = True


def listed(parameter: str) -> Any:
    """A list of text, given as one parameter, as a table with the column `value`."""
    return _Listed(bindparam(parameter, type_=Text)).table_valued("value", name=f"each_{parameter}")


@compiles(_Listed)
def _listed(element: _Listed, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_each({compiler.process(element.clauses, **options)})"


@compiles(_Listed, "postgresql")
def _listed_on_postgresql(element: _Listed, compiler: SQLCompiler, **options: Any) -> str:
    values = array(compiler.process(element.clauses, **options), "text")
    return f"(SELECT unnest({values}) AS value)"


@compiles(Among)
def _among(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN " + (
        f"(SELECT value FROM json_each({values}))" if element.listed else values
    )


@compiles(Among, "postgresql")
def _among_on_postgresql(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    # With ARRAY, a subquery that locks a limited number of rows is sure to run only once.
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({array(values, 'text') if element.listed else 'ARRAY' + values})"


class _Spread(FunctionElement[Any]):
    inherit_cache = True


def gathered(rows: Any, ids: Any) -> Any:
    """Select all the ids that the subquery `ids` gives for each of `rows`.

    Unlike a join, it is planned the same way whatever the table's statistics say.
    """
    spread = _Spread(ids.correlate(rows).scalar_subquery()).table_valued("value", name="value")
    return select(spread.c.value).select_from(rows.join(spread, true()))


@compiles(_Spread)
def _spread(element: _Spread, compiler: SQLCompiler, **options: Any) -> str:
    subquery = compiler.process(element.clauses, **options)
    return f"json_each((SELECT json_group_array(id) FROM {subquery}))"


@compiles(_Spread, "postgresql")
def _spread_on_postgresql(element: _Spread, compiler: SQLCompiler, **options: Any) -> str:
    return f"unnest(ARRAY{compiler.process(element.clauses, **options)})"


def array(parameter: str, kind: str) -> str:
    return f"CAST({parameter} AS {kind}[])"
