"""A small program that runs a command, confines it if asked to, and leaves none of its processes behind.

    supervisor.py LIFELINE RULES COMMAND...

It ends the command when the descriptor LIFELINE closes, which happens however blueclaw ends.
It runs isolated, with the standard library and its neighbour `landlock.py` alone.
"""

import importlib
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int, rules_text: str, command: list[str]) -> NoReturn:
    os.set_inheritable(lifeline, False)
    confinement = None
    sys.path.append(os.path.dirname(__file__))
    landlock = importlib.import_module("landlock")
    if sys.platform == "linux":
        landlock.libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans come here, where they can be found
        if rules := json.loads(rules_text):
            confinement = landlock.Confinement(rules)
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        if confinement:
            confinement.enter()
        landlock.become(command)

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        kill(child)

    threading.Thread(target=end_with_parent, daemon=True).start()
    if confinement:
        threading.Thread(target=confinement.answer_requests, daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    kill(-child)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for orphan in children():
                    kill(orphan)
    os._exit(status if status >= 0 else 128 - status)


def kill(target: int) -> None:
    with suppress(OSError):
        os.kill(target, signal.SIGKILL)


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
    except OSError as error:
        sys.exit(str(error))
