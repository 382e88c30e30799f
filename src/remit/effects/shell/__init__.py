"""Parses a shell command and follows it as bash would, without running it."""
