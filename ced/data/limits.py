"""How large the parts of a corpus may be. Each is far above real use, and keeps the work linear."""

# Of one line, or of one record in a JSON array.
MOST_CHARACTERS = 10_000_000
MOST_NESTING = 100
MOST_TRIGGER_WORDS = 100
MOST_TYPES = 10_000
# `ced check` reads on past this many unreadable records in a file.
MOST_BROKEN_RECORDS = 100
