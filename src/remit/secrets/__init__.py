"""Credentials, which are handed to a tool only as it is dispatched."""
