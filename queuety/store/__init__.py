"""All SQL. `tables` declares the schema, `queries` names each statement, `database` runs them."""
