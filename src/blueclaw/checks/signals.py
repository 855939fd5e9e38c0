"""Which telemetry signals a run carries."""

from blueclaw.record.run import Run


def signals_of(run: Run) -> dict[str, bool]:
    return {"tokens": run.summary.total_tokens is not None, "model": run.summary.model_id is not None}
