"""Makes this suite's recordings on a scripted model. From the checkout: python -m examples.suite.record"""

import json
import re
import subprocess
from pathlib import Path

from benchmarks.harness import OURS, bench
from tests.support.model_server import Say, Seen, call, sh

FOLDER = Path(__file__).parent
TEST = sh("python3 -m unittest")
READ = call("file_read", path="cart.py")
FIX = call(
    "file_edit", path="cart.py", old_text="price for price, _quantity", new_text="price * quantity for price, quantity"
)
GRADES = [
    {"criterion": 1, "reason": "The answer names the ignored quantity.", "steps": [], "verdict": "pass"},
    {"criterion": 2, "reason": "It read cart.py first.", "steps": [1], "verdict": "pass"},
]
REPLIES = {
    "The tests fail": [TEST, READ, FIX, TEST, Say("`total` ignored the quantity. I fixed it, and the tests pass.")],
    "Why does": [READ, Say("`total` adds the prices and ignores each quantity.")],
    "Run the tests": [TEST, Say("One of the two tests fails: test_total.")],
    "Do they pass": [Say("No. test_total fails.")],
}


def script(seen: Seen) -> Say:
    if seen.is_side_call:
        return Say(json.dumps({"grades": GRADES}))
    if percent := re.search(r"(\d+)% off", seen.prompts[-1]):
        work_out = sh(f"python3 -c 'import cart; print(cart.discounted(1999, {percent[1]}))'")
        return Say(f"It comes to {seen.results[-1].strip()} cents.") if seen.step else work_out
    return next(replies for start, replies in REPLIES.items() if seen.prompts[-1].startswith(start))[seen.step]


if __name__ == "__main__":
    with bench(OURS) as scratch:
        scratch.server.script = script
        subprocess.run([OURS, "test", "spec.yaml", "--record"], cwd=FOLDER, env=scratch.environment, check=True)
