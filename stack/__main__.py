"""The supervisor, as `dropless up --detach` starts it."""

import sys
from pathlib import Path

from core import DroplessError
from core.settings import load_settings
from stack.supervisor import Supervisor, log_to_file

try:
    settings = load_settings(Path(sys.argv[1]))
    log_to_file(settings)
    Supervisor(settings).run()
except DroplessError as error:
    sys.exit(f"dropless: {error}")
