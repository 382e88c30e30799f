"""One module for each group of pages, with its routes."""
