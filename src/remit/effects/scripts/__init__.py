"""What can be read in code that is handed to an interpreter, as by `python -c`."""
