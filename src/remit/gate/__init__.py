"""The one path of every call: prepare, decide, record. Entry points only translate."""
