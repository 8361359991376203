"""What outlasts a process: SQLite files for cached results and `once` keys, and their parts."""
