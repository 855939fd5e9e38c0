"""The store's format in each database. A migration is one transaction, and a released one never changes."""
