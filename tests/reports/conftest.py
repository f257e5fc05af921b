import functools
import http.server
import os
import shutil
import threading

import pytest

from .browser import ReportViewer


class UncachedHandler(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "no-store")  # every report is served at the same URL
        super().end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import Error, sync_playwright

    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        try:
            yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", "--disable-quic"])
        except Error as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Chromium can't be started: {error}")


@pytest.fixture(scope="session")
def viewer(browser, tmp_path_factory):
    directory = tmp_path_factory.mktemp("viewer")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(UncachedHandler, directory=directory))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    tab = browser.new_page(viewport={"width": 1280, "height": 900})
    yield ReportViewer(tab, directory, f"http://127.0.0.1:{server.server_port}/")
    tab.close()
    server.shutdown()


@pytest.fixture
def open_report(viewer):
    """Open a visualization in place of the previous one. A console error or remote request fails the test."""
    viewer.errors.clear()
    yield viewer.open_report
    assert not viewer.errors


@pytest.fixture
def open_plot(run, open_report):
    """Run a visualizer by name, and open its report."""
    return lambda action, **arguments: open_report(run(action, **arguments).visualization)
