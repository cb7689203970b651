"""The servers that dropless runs but did not write."""
