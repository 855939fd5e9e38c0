"""Times blueclaw beside its peers. Run with `make bench`."""
