"""A run or a conversation as one HTML file: the page's own view and its data, under a policy that loads nothing."""

import html
from base64 import b64encode
from hashlib import sha256

from blueclaw import __version__
from blueclaw.checks.terms import Contract
from blueclaw.record.messages import Json
from blueclaw.record.run import Run
from blueclaw.server import assets
from blueclaw.views import text
from blueclaw.views.changes import changes_shape
from blueclaw.views.conversation import conversation_shape, items_of
from blueclaw.views.outline import outline_shape
from blueclaw.views.shapes import call_shapes, step_shapes


def html_export(runs: list[Run], contract: Contract) -> str:
    """Write the page of one run, or of several as their conversation. They come from `Store.for_export`."""
    record: Json = {
        "version": __version__,
        "steps": {run.summary.run_id: step_shapes(run) for run in runs},
        "changes": changes_shape(runs),
    }
    if len(runs) == 1:
        (run,) = runs
        record.update(outline=outline_shape(run, contract), model_calls=call_shapes(run), items=items_of(run))
        return _page(run.summary.goal or run.summary.run_id, record)
    conversation = conversation_shape(runs, contract)
    return _page(conversation["title"], {**record, "conversation": conversation})


def _page(title: str, record: Json) -> str:
    data = text.as_json(record, indent=0).replace("<", "\\u003c")  # or `</script>` in a run would end the element
    style = assets.styles(*assets.EXPORTED_STYLES)
    script = assets.script("exported.js")
    policy = f"{assets.LOCKED_DOWN}; img-src data:; style-src {_allowance(style)}; script-src {_allowance(script)}"
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(text.fit(title, 80))} · blueclaw</title>
<style>{style}</style>
</head>
<body>
<noscript>This file needs JavaScript to show its content. It loads nothing.</noscript>
<script type="application/json" id="record">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def _allowance(content: str) -> str:
    return f"'sha256-{b64encode(sha256(content.encode()).digest()).decode()}'"
