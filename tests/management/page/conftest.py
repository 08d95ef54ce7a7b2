import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import need
from tests.management.page.browsing import INSECURE_HOST, Visitor

expect.set_options(timeout=20_000)

# Work that Chromium would do for each visit, and that no test sees. It heeds one such list only,
# so this also has what the tests need from Playwright's.
UNWANTED = (
    "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess", "AimEnabled",
    "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding",
    "PreconnectToSearch", "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable",
)  # fmt: skip
FLAGS = [
    f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={','.join(UNWANTED)}",
]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    """These files come last, since the browser's event loop would be in the way of the others."""
    yield
    items.sort(key=lambda item: item.path.parent == Path(__file__).parent)


@pytest.fixture(scope="session")
def browser():
    need(chromium := shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser):
    """No visit may throw, break the content security policy or ask another host."""
    problems = []
    with browser.new_context(
        locale="en-GB", timezone_id="UTC", ignore_https_errors=True
    ) as context:

        def open_page(url, also=None):
            known = url, also or url
            page = context.new_page()
            page.clock.install()
            page.on("pageerror", problems.append)
            page.on("request", lambda r: r.url.startswith(known) or problems.append(r.url))
            page.on("console", lambda m: "Content Security" in m.text and problems.append(m.text))
            return Visitor(page, url)

        yield open_page
    assert problems == []


@pytest.fixture
def ui(visit, leveret):
    return visit(leveret.http_url)
