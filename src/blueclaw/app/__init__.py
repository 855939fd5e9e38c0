"""What a front end can do: open the store, hold a conversation, replay, fork, undo, diagnose."""
