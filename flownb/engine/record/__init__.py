"""What a run has done: its items, groups, failures and counts. It calls no step."""
