"""Simulated fleets, the demo and fault drills."""
