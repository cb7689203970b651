"""The questions that the API, the console and `export` can ask. Each returns plain data."""
