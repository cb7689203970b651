"""Old days: packing them into blocks, and deleting them when retention says so."""
