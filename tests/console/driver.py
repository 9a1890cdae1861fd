"""An operator at the console in headless Chromium. A script error, a CSP violation or a request elsewhere fails."""

import json
import shutil
import urllib.request
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

DEADLINE_MS = 60_000
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


class Console:
    def __init__(self, page, scene):
        self.page, self.scene, self.url = page, scene, scene["url"]
        self.main, self.dialog = page.get_by_role("main"), page.get_by_role("dialog")
        self.faults, self.requests = [], []
        page.expose_function("reportViolation", lambda what: self.faults.append(f"violation of {what}"))
        page.add_init_script("addEventListener('securitypolicyviolation', e => reportViolation(e.violatedDirective))")
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda alert: (self.faults.append(f"alert {alert.message}"), alert.dismiss()))
        page.on("request", lambda request: self.requests.append(request.url))

    def api(self, path, body=None, method=None):
        """Asks the hub itself, past the console."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.scene['token']}"}
        request = urllib.request.Request(f"{self.url}/v1{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def open(self, address):
        self.page.goto(f"{self.url}/console#/{address}")

    def submit_token(self, token):
        self.page.get_by_label("Token", exact=True).fill(token)
        self.page.keyboard.press("Enter")

    def sign_in(self, address="overview", token=None):
        self.open(address)
        self.submit_token(token or self.scene["token"])
        expect(self.button("Sign out")).to_be_visible()

    def sign_out(self):
        self.button("Sign out").click()
        expect(self.button("Sign in")).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def row(self, text):
        return self.main.locator("tbody tr").filter(has_text=text)

    def answer(self, submit, fields=None):
        """Fills in the open dialog, and presses one of its buttons."""
        for label, value in (fields or {}).items():
            self.dialog.get_by_label(label, exact=True).fill(value)
        self.dialog.get_by_role("button", name=submit, exact=True).click()

    def take_secret(self):
        """What a dialog shows once."""
        secret = self.dialog.locator(".copyable code").inner_text()
        self.answer("Done")
        expect(self.page.locator("body")).not_to_contain_text(secret)
        return secret

    def sees(self, text):
        expect(self.main).to_contain_text(text)


@contextmanager
def console(scene):
    expect.set_options(timeout=DEADLINE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
        context = browser.new_context(viewport=DESKTOP)
        context.set_default_timeout(DEADLINE_MS)
        operator = Console(context.new_page(), scene)
        yield operator
        assert not operator.faults, operator.faults
        assert all(url.removeprefix("blob:").startswith(f"{operator.url}/") for url in operator.requests)
        assert not any(scene["token"] in url for url in operator.requests)
        assert context.cookies() == []
