"""Session types: which agent may send what to whom, and in what order."""
