"""The base tables: everything that writes them."""
