import pytest

from tests.support.webhook import Webhook


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server
