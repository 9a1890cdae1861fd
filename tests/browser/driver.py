"""One page in headless Chromium, for the Rust tests beside this file: a JSON call a line in, a JSON answer a line out.

A call is [target, selector, method, arguments], where the method is Playwright's. An answer also lists the faults that
the page has had since the last one: uncaught errors, breaches of its policy, and dialogs that it should not open.
"""

import json
import os
import sys
from typing import Any

from playwright.sync_api import ConsoleMessage, Dialog, Error, expect, sync_playwright

DEADLINE_MS = 60_000
# A name for loopback that the browser does not count as secure.
FLAGS = ["--no-proxy-server", "--host-resolver-rules=MAP insecure.test 127.0.0.1"]


def main() -> None:
    faults: list[str] = []

    def note(message: ConsoleMessage) -> None:
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            faults.append(message.text)

    def answer(dialog: Dialog) -> None:
        if dialog.type == "alert":
            faults.append(f"alert: {dialog.message}")
        dialog.accept()

    with sync_playwright() as playwright:
        chromium = os.environ.get("ROOMHUB_TEST_CHROMIUM", "/usr/bin/chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_page(locale="en-GB", timezone_id="UTC", ignore_https_errors=True)
        page.set_default_timeout(DEADLINE_MS)
        expect.set_options(timeout=DEADLINE_MS)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", note)
        page.on("dialog", answer)

        for line in sys.stdin:
            target, selector, method, arguments = json.loads(line)
            subject: Any = page if target == "page" else page.locator(selector)
            subject = expect(subject) if target == "expect" else subject
            positional, named = ([], arguments) if isinstance(arguments, dict) else (arguments, {})
            result = None
            try:
                result = getattr(subject, method)(*positional, **named)
            except (AssertionError, Error) as error:
                faults.append(f"{error}\nThe page says:\n{page.inner_text('body')[-2000:]}")
            print(json.dumps({"result": result, "faults": faults}, default=lambda _: None), flush=True)
            faults.clear()


if __name__ == "__main__":
    main()
