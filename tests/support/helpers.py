import sys
import time

import psutil

KEY = "test-key-0123456789"
BLUECLAW = [sys.executable, "-P", "-m", "blueclaw"]
# A script that runs the command in its arguments, then prints the peak memory of its largest process.
PEAK_MEMORY = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
# The OpenAI SDK loads in under half the time, which adds up over many processes.
QUICK_MODEL = "openai/gpt-4.1-mini"


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return result


def started_by_us(marker):
    """The live processes that a test started with this unique word in their command line."""
    found = psutil.process_iter(["cmdline", "status"])
    return [p for p in found if marker in (p.info["cmdline"] or ()) and p.info["status"] != psutil.STATUS_ZOMBIE]
