import os
import subprocess

from tests.support.records import run_events


def test_bash_completes_commands_options_and_run_ids(world):
    (run_id,) = world.add(run_events("$(touch injected)\nsecond line"))
    script = """
eval "$(blueclaw completion bash)"
for line in "trace ti" "trace list --sta" "trace show ''" "trace diff last 2" "audit l"; do
    eval "COMP_WORDS=(blueclaw $line)"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
    _blueclaw_completion blueclaw; echo "${COMPREPLY[*]}"
done
"""
    offered = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout
    assert offered.splitlines() == ["timeline", "--status", f"last {run_id}", run_id, "last"]
    assert os.listdir(world.project) == []
