"""The pages of `remit console`. Like the commands, they only translate."""
