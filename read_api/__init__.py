"""Queries, export, the REST API and the console."""
