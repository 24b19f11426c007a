"""Every check, by its stable code. Each has a line in docs/lint.md."""

# The engine relies on these checks, so no comment can silence them.
UNSILENCEABLE = frozenset(
    {
        "no-definitions",
        "unreadable-file",
        "encoding",
        "file-limit",
        "yaml",
        "duplicate-key",
        "unquoted-template",
        "document-kind",
        "unknown-key",
        "missing-key",
        "bad-value",
        "bad-duration",
        "bad-cron",
        "bad-timezone",
        "bad-schema",
        "bad-config",
        "duplicate-name",
        "unknown-state",
        "terminal-state",
        "transition-step",
        "bad-dependency",
        "dependency-cycle",
    }
)
ERRORS = UNSILENCEABLE | {
    "expression",
    "unknown-filter",
    "unknown-name",
    "misplaced-env",
    "undefined-key",
    "unknown-handler",
    "missing-argument",
    "unknown-argument",
    "wrong-type",
    "unknown-definition",
    "bad-payload",
    "unknown-event",
    "bad-need",
    "over-limit",
    "limit-without-group",
}
WARNINGS = frozenset(
    {
        "parallel-write",
        "unused-output",
        "unresolved-annotation",
        "item-write",
        "unreachable-step",
        "endless-loop",
        "unreachable-state",
        "dead-end-state",
        "hidden-transition",
        "unused-event",
        "undeclared-key",
        "impossible-comparison",
        "not-evaluated",
        "similar-name",
        "unlimited-group",
        "scenario-mismatch",
        "bad-silence",
    }
)
CODES = ERRORS | WARNINGS

# The checks that stay reliable once error recovery has left out a document's invalid parts.
REPORTED_AFTER_RECOVERY = frozenset(
    {
        "expression",
        "unknown-filter",
        "unknown-name",
        "misplaced-env",
        "unknown-handler",
        "unknown-argument",
        "bad-config",
        "unknown-state",
        "unknown-definition",
        "duplicate-name",
        "terminal-state",
        "transition-step",
        "dependency-cycle",
        "bad-need",
    }
)
