"""Results as text for people. Every value from a run is escaped on its way here."""
