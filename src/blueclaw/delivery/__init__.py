"""Sends what is in the store elsewhere: forwarding, push and alerts."""
