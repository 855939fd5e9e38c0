"""The one reader of shell command lines, for the audit and for the guard against wipes. It runs nothing."""
