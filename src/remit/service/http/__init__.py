"""The HTTP side of `remit up`: the runtime API, and HTTP input."""
