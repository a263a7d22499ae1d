"""Decision logic without I/O: the ledger, merging of decision files, repairs and agreement."""
