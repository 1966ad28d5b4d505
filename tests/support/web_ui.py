"""Temporal's web UI, as a person uses it, in a browser that can reach nothing else."""

import contextlib
import json
from urllib.parse import quote

from playwright.sync_api import expect, sync_playwright

_PATIENCE_MS = 90_000
_NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextlib.contextmanager
def browsing(chromium, link):
    """Playwright's own flags turn off Chromium's background networking."""
    url = link.partition("/?")[0]
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server", _NO_OTHER_HOST]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 900}, service_workers="block")
        page.route(lambda address: not address.startswith(f"{url}/"), lambda route: route.abort())
        page.set_default_timeout(_PATIENCE_MS)
        expect.set_options(timeout=_PATIENCE_MS)
        page.goto(link)
        page.wait_for_url(lambda address: "token" not in address)
        yield WebUi(page, url)
        browser.close()


class WebUi:
    def __init__(self, page, url):
        self.page, self._workflows = page, f"{url}/namespaces/default/workflows"

    def start(self, workflow, workflow_id, document):
        """Ends on the run's page."""
        page = self.page
        page.goto(f"{self._workflows}/start-workflow")
        page.get_by_role("textbox", name="Workflow ID").fill(workflow_id)
        page.get_by_role("textbox", name="Task Queue").fill("moorage")
        page.get_by_role("textbox", name="Workflow Type").fill(workflow)
        page.locator(".cm-content").click()
        # The editor lays JSON out like this as it loses focus, which would move the button away.
        page.keyboard.insert_text(json.dumps(document, indent=2))
        with page.expect_response(lambda reply: reply.request.method == "POST"):
            page.get_by_role("button", name="Start Workflow").click()
        page.goto(f"{self._workflows}/{quote(workflow_id, safe='')}")

    def open_running(self, id_prefix):
        self.page.goto(self._workflows)
        self.page.get_by_role("link", name=id_prefix).first.click()

    def details(self, words):
        """The frame of the run's current details, refreshed until it has these words."""
        self.page.get_by_role("tab", name="User Metadata").click()
        frame = self.page.locator("iframe").last.content_frame
        for _ in range(_PATIENCE_MS // 1000):
            with contextlib.suppress(AssertionError):
                expect(frame.locator("body")).to_contain_text(words, timeout=1000)
                return frame
            self.page.keyboard.press("r")
        raise AssertionError(f"no `{words}` in: {frame.locator('body').inner_text()}")

    def signal(self, name):
        self.page.get_by_role("button", name="More Actions").click()
        self.page.get_by_role("menuitem", name="Send a Signal").click()
        dialog = self.page.get_by_role("dialog")
        dialog.get_by_role("button", name="Select a signal").click()
        dialog.get_by_role("option", name=name, exact=True).click()
        dialog.get_by_role("button", name="Submit").click()

    def cancel(self):
        self.page.get_by_role("button", name="Request Cancellation").click()
        self.page.get_by_role("dialog").get_by_role("button", name="Confirm").click()

    def expect_end(self, status, words):
        self.page.get_by_role("tab", name="Timeline").click()
        expect(self.page.get_by_test_id("workflow-status").first).to_contain_text(status)
        expect(self.page.get_by_role("main")).to_contain_text(words)
