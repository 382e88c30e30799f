"""Harnesses for remit's own parsers: `make fuzz`.

Each module has `seeds(folder)`, which yields inputs from the project's own cases, and `checking(folder)`, a context
that gives a function of one input. That function raises if a property fails. `folder` is an empty scratch folder.
"""

HARNESSES = ("shell", "symbi", "skills", "skill_archives", "backups", "hooks", "configs", "cedar", "documents")
