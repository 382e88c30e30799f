"""remit checks every tool call of an AI agent before it runs.

This module is the whole public Python API. Everything below it is internal.
"""

__version__ = "0.1.0"
