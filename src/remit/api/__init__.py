"""The Python API. `remit/__init__.py` names what is public."""
