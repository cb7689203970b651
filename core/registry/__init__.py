"""The registry: devices, their logins and their grants."""
