"""What the provider would bill for the same work, side calls included."""

import time

from benchmarks.agent import PEER
from benchmarks.harness import bench, peer, report, side_by_side
from tests.support.model_server import Say, Seen, sh

# Turns, steps a turn, and bytes of output a step.
SHAPES = {
    "One answer, no tools": (1, 0, 0),
    "3 steps of 8 kB": (1, 3, 8000),
    "25 steps of 8 kB": (1, 25, 8000),
    "60 steps of 8 kB": (1, 60, 8000),
    "200 steps of 8 kB": (1, 200, 8000),
    "60 steps of 20 bytes": (1, 60, 20),
    "20 chat turns, no tools": (20, 0, 0),
    "20 chat turns of 3 steps of 2 kB": (20, 3, 2000),
}
QUIET_SECONDS = 4


def bill(program: str, turns: int, steps: int, size: int) -> float:
    with bench(program) as scratch:
        server, asked = scratch.server, []

        def script(seen: Seen) -> Say:
            if seen.is_side_call or "Look into" not in seen.prompts[-1]:
                return Say("NONE")
            # The peer's chat sometimes sends a request twice. It is answered alike, and not billed again.
            if not asked or asked[-1] != seen.body:
                asked.append(seen.body)
            else:
                server.seen.remove(seen)
            number = len(asked) - 1
            turn, step = divmod(number, steps + 1)
            return sh(f"yes 'line {number} of output' | head -c {size}") if step < steps else Say(f"Answer {turn}.")

        server.script = script
        scratch.configure(limits={"max_steps": None, "max_cost": None})
        if turns == 1:
            scratch.run("run", "Look into it")
        else:
            chat = scratch.terminal()
            for turn in range(turns):
                chat.wait_until(lambda: chat.text.endswith(">"))
                chat.send(f"Look into part {turn}\r")
                chat.wait_for(f"Answer {turn}.")
            seen = 0
            while seen < len(server.seen):  # memory is updated in the background
                seen = len(server.seen)
                time.sleep(QUIET_SECONDS)
            chat.child.close(force=True)
        assert len(asked) == turns * (steps + 1)
        return server.bill()


def main() -> None:
    for name, shape in SHAPES.items():
        report(name, *side_by_side(1, lambda program, shape=shape: bill(program, *shape), peer(PEER)), unit="$")
