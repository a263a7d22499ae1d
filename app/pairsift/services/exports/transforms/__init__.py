"""Row transforms of an export: repairs, corrected returns, loop truncation and retokenization."""
