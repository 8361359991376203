"""Where an item is in a run, and what has become of it."""

# One byte an item. OK has exactly one output; OK_OTHER has none or several; HELD is pending.
PENDING, OK, DROPPED, FAILED, HELD, OK_OTHER = range(6)
STATUS_NAMES = ("pending", "ok", "dropped", "failed", "pending", "ok")

# For ``bytes.translate``.
ONLY_OK = bytes(code == OK for code in range(256))
ONLY_PENDING = bytes(code == PENDING for code in range(256))
UNFINISHED = bytes(code in (PENDING, FAILED, HELD) for code in range(256))

# A visit is its step's number, plus this for each earlier visit of the item to that step.
MAX_STEPS = 1 << 16
# Item indexes and visits to steps, in turn. Paths sort in input order.
Path = tuple[int, ...]
