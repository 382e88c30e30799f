"""Agents of remit's own: their language, their models, and the governed loop."""

# The gate knows such an agent by this and its name, so that it can never pass for a host.
SYMBI_PREFIX = "symbi:"
