"""Cedar policies: loading them, and asking them about a call and its effects."""
