"""What one program does with its arguments. Most of that knowledge is in data/programs."""
