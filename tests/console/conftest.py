import pytest

from tests.support.console import Console, open_browser, open_page


@pytest.fixture(scope="module")
def browser():
    with open_browser() as opened:
        yield opened


@pytest.fixture
def console(user):
    with Console(user) as running:
        yield running


@pytest.fixture
def signed_in(console):
    return console.sign_in()


@pytest.fixture
def page(browser, console):
    with open_page(browser, console.url) as opened:
        opened.goto(console.link)
        opened.wait_for_url(f"{console.url}/")
        yield opened
