"""Works out what a call would do. It may look at the file system, and runs nothing."""
