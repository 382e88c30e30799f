"""Grants and their exceptions: what an agent may do, signed."""
