"""The control plane's web pages. They read and change things only through the actions that the API serves."""
