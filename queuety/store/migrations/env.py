"""Alembic's entry point. Migrations are rendered as SQL; `store.versions` runs it."""

from alembic import context

context.configure(
    dialect_name=context.config.attributes["dialect"],
    version_table=context.config.attributes["table"],
    transactional_ddl=False,
)
context.run_migrations()
