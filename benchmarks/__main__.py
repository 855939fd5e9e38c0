"""`python -m benchmarks [GROUP...]` prints a Markdown table for each group."""

import importlib
import sys

GROUPS = "agent cost queries secrets suite baselines history ingest glance audit web team commands".split()

for group in sys.argv[1:] or GROUPS:
    if group not in GROUPS:
        sys.exit(f"There is no group {group!r}. The groups are {', '.join(GROUPS)}.")
    print(f"\n| {group.title()} | blueclaw | Peer | Ratio |\n|---|--:|--:|--:|")
    importlib.import_module(f"benchmarks.{group}").main()
