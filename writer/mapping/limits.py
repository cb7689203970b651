"""How much one message may ask for. Past a limit, the message or the reading is a dead letter."""

from edge_sensor.protocol import LINES_MAX

NESTING_MAX = 64  # Levels of JSON.
READINGS_MAX = LINES_MAX  # Lines or array elements of one message.
ROWS_MAX = 50_000  # From one message.
CELLS_MAX = 5_000_000  # Rows times columns, from one message: wide rows cost memory even when NULL.
INHERITED_CHARS_MAX = 20_000_000  # Text that the rows of one message copy from their parents.
REPEATED_CHARS_MAX = 1000  # A topic level or a SenML base, which every row may repeat, is cut here.
COLUMNS_MAX = 400  # So that any row fits a PostgreSQL page. A wider mapping is refused.
UNREAD_MAX = 50  # Unread fields reported from one message. The rest show once these are read.
DETAIL_CHARS_MAX = 300

assert READINGS_MAX < 2**15  # A row's line is a smallint.
