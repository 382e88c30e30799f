"""Calls, effects and verdicts as values; digests, signing, redaction and limits."""
