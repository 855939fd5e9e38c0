model: openai/gpt-4.1-mini
tests:
  - name: replaces a file unread
    goal: "write: a.txt; sh: cat a.txt > b.txt; say: Done."
    files: {a.txt: old}
    expected_file_contains: {b.txt: x}
  - name: has instructions of its own
    goal: "say: Hello"
    files: {AGENTS.md: Be brief}
