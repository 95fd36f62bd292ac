import subprocess
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support import serving_in_thread
from tests.support.clocks import ask_once_for_receipts
from tests.web.site import CLIENT, Site, node_module
from tests.web.tab import Tab

expect.set_options(timeout=60_000)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(store, cleanup, monkeypatch):
    """`serve(**options)` starts a site, on the test's one store."""
    ask_once_for_receipts(monkeypatch)

    def serve(**options):
        site = Site(store, **options)
        site.url = cleanup.enter_context(serving_in_thread(site.app))
        return site

    return serve


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture(scope="module")
def shared_profile(browser):
    """A tab opens faster in a profile that is in use. Each site has its own origin, and so its own storage."""
    with browser.new_context() as context:
        context.new_page()
        yield context


@pytest.fixture
def visit(browser, shared_profile, cleanup):
    """`visit(url)` opens a tab. An uncaught error or a breach of the page's policy fails the test.

    It gets a profile of its own with any options, or with `alone`, which a test needs to set the profile's clock.
    """
    faults, before = [], shared_profile.pages
    listeners = {
        "weberror": lambda each: faults.append(each.error),
        "console": lambda each: "Content Security Policy" in each.text and faults.append(each.text),
    }

    def close_tabs():
        for page in set(shared_profile.pages) - set(before):
            page.close()

    def visit(url, *, alone=False, **options):
        context = cleanup.enter_context(browser.new_context(**options)) if alone or options else shared_profile
        context.set_default_timeout(60_000)
        for event, listener in listeners.items():
            context.on(event, listener)
            cleanup.callback(context.remove_listener, event, listener)
        cleanup.callback(close_tabs)
        page = context.new_page()
        if context is shared_profile:  # an earlier site may have had the same port
            storage = {"origin": url, "storageTypes": "local_storage"}
            context.new_cdp_session(page).send("Storage.clearDataForOrigin", storage)
        return Tab(page, url)

    yield visit
    assert not faults


@pytest.fixture
def tab(site, visit):
    return visit(site.url)


@pytest.fixture(scope="session")
def bundle():
    """Bundles a script that imports from clients/web."""
    command = [node_module(".bin/esbuild"), "--bundle", "--minify", "--loader=jsx", "--jsx=automatic"]
    return lambda source: subprocess.check_output(command, input=source, cwd=CLIENT, encoding="utf-8")
