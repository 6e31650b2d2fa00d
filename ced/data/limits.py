"""How large the parts of a corpus may be. Each is far above real use, and keeps the work linear."""

# Of one line, or of one record in a JSON array.
MAX_CHARACTERS = 10_000_000
MAX_NESTING = 100
MAX_TRIGGER_WORDS = 100
MAX_TYPES = 10_000
# `ced check` reads on past this many unreadable records in a file.
MAX_BROKEN_RECORDS = 100
