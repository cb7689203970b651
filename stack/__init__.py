"""Running it all on one machine: servers, supervision, backup and restore."""
