"""Mosquitto's files, certificates, flashing, and commands to devices."""
