"""For tests of `blueclaw test`. A goal such as `sh: ls; say: Done` scripts the model."""

import re

from tests.support.model_server import Say, call, sh


def obey(seen):
    orders = re.findall(r"(sh|net|say|write|get|skill|task): (.*?)(?:; |$)", seen.prompts[-1])
    kind, what = orders[seen.step] if seen.step < len(orders) else ("say", "Done.")
    return {
        "sh": sh(what),
        "net": sh(what, network=True),
        "say": Say(what),
        "write": call("file_write", path=what, content="x"),
        "get": call("http_request", url=what),
        "skill": call("skill", name=what),
        "task": call("task", prompt=f"sh: {what}"),
    }[kind]


def run(world, *arguments, status=0):
    return world.json("test", "spec.yaml", *arguments, status=status)


def verdicts(report):
    return [case["verdict"] for case in report["cases"]]


def failures(report):
    """What each case's failures found."""
    return [[failure["actual"] for failure in case["failures"]] for case in report["cases"]]


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
