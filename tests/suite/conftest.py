import json

import pytest

from tests.support.helpers import QUICK_MODEL
from tests.support.specs import obey


@pytest.fixture
def suite(world):
    """Writes spec.yaml, for a model that does as each goal says."""
    world.server.script = obey

    def write(*cases, **top):
        model = {} if "models" in top else {"model": QUICK_MODEL}
        (world.project / "spec.yaml").write_text(json.dumps({**model, "tests": cases, **top}))

    return write
