import pytest
from browser.driver import App, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def open_app(browser):
    """Opens tabs. A console error, or a request for another host, fails the test."""
    tabs = []

    def opened(url, **options):
        tabs.append(App(browser, url, **options))
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.close()
    assert [problem for tab in tabs for problem in tab.problems] == []


@pytest.fixture(scope="module")
def module_tab(browser, url):
    tab = App(browser, url)
    yield tab
    tab.close()


@pytest.fixture
def shared_app(module_tab):
    """One tab for a module's tests, since opening one takes seconds. It is on the module's `url`."""
    yield module_tab
    problems, module_tab.problems[:] = module_tab.problems[:], []
    assert problems == []
