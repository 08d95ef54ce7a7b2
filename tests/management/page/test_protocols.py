"""The other protocols' clients, as the page shows them."""

import pytest
from playwright.sync_api import expect

from tests.helpers import eventually
from tests.subscribers import SUBSCRIBERS


@pytest.mark.parametrize("protocol", SUBSCRIBERS)
def test_a_connection_leads_to_its_queue_and_can_be_closed(ui, leveret, api, protocol):
    with SUBSCRIBERS[protocol](leveret) as queue:
        ui.enter("connections/%2F")
        expect(ui.rows).to_contain_text([protocol])
        ui.rows.get_by_role("link").click()
        ui.follow(queue)
        expect(ui.main.get_by_role("heading", level=1)).to_contain_text(queue)
        ui.page.go_back()
        ui.sees(protocol, "guest")
        ui.press("Close connection")
        ui.sees("0 unacked messages" if protocol == "stream" else "1 unacked message")
        ui.press("Close connection")
        ui.is_told("Closed")
        eventually(lambda: api.get("consumers") == [])
