"""Talking to models: three wire formats, one conversation, and the choice of who may see it."""
