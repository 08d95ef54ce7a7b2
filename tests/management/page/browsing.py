"""Drives the web page as an operator does: by what it says."""

from playwright.sync_api import expect

from tests.helpers import eventually

# The browser finds it on loopback, and does not take it for a secure origin.
INSECURE_HOST = "broker.test"
LOGGED_IN = """
    sessionStorage.setItem("leveret-login", `Basic ${btoa("guest:guest")}`);
    sessionStorage.setItem("leveret-login-time", Date.now());
"""


class Visitor:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.main = page.locator("main")
        self.dialog = page.get_by_role("dialog")
        self.notice = page.locator(".notice")
        self.banner = page.locator(".banner")
        self.rows = self.main.locator("tbody tr")
        self.messages = self.main.locator("article")

    def log_in(self, address="", user="guest", password=None):
        self.open(address)
        self.page.get_by_label("User").fill(user)
        self.page.get_by_label("Password").fill(password or user)
        self.page.get_by_role("button", name="Log in").click()

    def enter(self, address=""):
        """Arrives logged in as guest, which takes the browser less than the form does."""
        self.page.add_init_script(LOGGED_IN)
        self.open(address)

    def open(self, address):
        self.page.goto(f"{self.url}/#/{address}")

    @property
    def address(self):
        return self.page.evaluate("() => location.hash").removeprefix("#/")

    @property
    def front(self):
        """After any redraw that is due, since that may open a dialog with a button of one name."""
        self.page.evaluate("() => new Promise((resolve) => setTimeout(resolve))")
        return self.page.locator("dialog[open], main:not(body:has(dialog[open]) *)")

    def button(self, name):
        return self.front.get_by_role("button", name=name, exact=True)

    def press(self, *names):
        for name in names:
            self.button(name).first.click()

    def follow(self, *names):
        for name in names:
            self.page.get_by_role("link", name=name, exact=True).first.click()

    def field(self, label):
        labelled = self.front.locator("label").filter(has=self.page.get_by_text(label, exact=True))
        return labelled.locator("input, select, textarea")

    def fill(self, values):
        for label, value in values.items():
            self.field(label).fill(value)

    def add_pair(self, noun, number, name, kind, value):
        self.press(f"Add {noun}")
        self.front.get_by_label(f"Name of {noun} {number}").fill(name)
        self.front.get_by_label(f"Type of {noun} {number}").select_option(kind)
        self.front.get_by_label(f"Value of {noun} {number}").fill(value)

    def sees(self, *texts):
        for text in texts:
            expect(self.front).to_contain_text(text)

    def is_told(self, text):
        expect(self.notice).to_contain_text(text)

    def wait(self, seconds):
        """On the browser's clock."""
        self.page.clock.fast_forward(seconds * 1000)

    def wait_until(self, locator):
        """Has the page ask the broker again and again."""
        eventually(lambda: self.wait(2) or locator.first.is_visible())

    def comes_to_see(self, text):
        self.wait_until(self.page.get_by_text(text))
