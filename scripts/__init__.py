"""The maintainers' scripts. They are no part of the wheel."""
