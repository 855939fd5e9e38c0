"""A run as one HTML file: the page's own run view and its data, under a policy that lets it load nothing."""

import html
from base64 import b64encode
from hashlib import sha256

from blueclaw import __version__
from blueclaw.checks.terms import Contract
from blueclaw.record.redaction import Redactor
from blueclaw.record.run import Run
from blueclaw.server import assets
from blueclaw.views import text
from blueclaw.views.conversation import items_of
from blueclaw.views.outline import outline_shape
from blueclaw.views.shapes import call_shapes, step_shapes


def standalone_html(run: Run, contract: Contract, redactor: Redactor) -> str:
    """The run is redacted again, for secrets that have become known since it was recorded."""
    run = redactor(run)
    record = {
        "version": __version__,
        "outline": outline_shape(run, contract),
        "steps": step_shapes(run),
        "model_calls": call_shapes(run),
        "conversation": items_of(run),
    }
    data = text.as_json(record, indent=0).replace("<", "\\u003c")  # or `</script>` in a run would end the element
    style = assets.styles("base", "run")
    script = assets.script("exported.js")
    policy = f"{assets.LOCKED_DOWN}; style-src {_allowance(style)}; script-src {_allowance(script)}"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(text.fit(run.summary.goal or run.summary.run_id, 80))} · blueclaw</title>
<style>{style}</style>
</head>
<body>
<noscript>This file needs JavaScript to show its run. It loads nothing.</noscript>
<script type="application/json" id="record">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def _allowance(content: str) -> str:
    return f"'sha256-{b64encode(sha256(content.encode()).digest()).decode()}'"


def html_export(runs: list[Run], contract: Contract) -> str:
    """Write the page of a run that comes from `Store.for_export`."""
    return standalone_html(runs[-1], contract, Redactor())
