"""remit's place on a machine: its hooks, its service, its backups and its upgrades."""
