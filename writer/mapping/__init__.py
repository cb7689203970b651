"""From payloads to typed rows, with no I/O."""
