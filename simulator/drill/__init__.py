"""Fault drills: a fleet records while the stack is broken, and then every row is checked."""
