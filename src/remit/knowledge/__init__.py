"""What agents remember, and the documents that they can search. Each piece keeps its label."""
