"""From YAML to a validated, hashed, immutable model; and expressions."""
