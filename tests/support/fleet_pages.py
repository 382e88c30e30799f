"""A person at the fleet's pages, in a browser."""

import contextlib

from tests.support.console import serious_faults


class Person:
    def __init__(self, page):
        self.page, self.main = page, page.locator("main")

    def open(self, *links):
        """Start from an area, and follow links."""
        self.page.locator(".areas").get_by_role("link", name=links[0]).click()
        for each in links[1:]:
            self.main.get_by_role("link", name=each).first.click()
        self.page.wait_for_load_state()
        return self

    def press(self, button, *, stays=False, **fields):
        form = self.main.locator("form", has=self.page.get_by_role("button", name=button, exact=True))
        for name, value in fields.items():
            field = form.locator(f"[name={name}]")
            field.select_option(value) if field.evaluate("each => each.matches('select')") else field.fill(value)
        with contextlib.nullcontext() if stays else self.page.expect_navigation():
            form.get_by_role("button", name=button, exact=True).click()
        return self

    def unfold(self, label):
        self.main.locator("summary", has_text=label).click()
        return self

    def sees(self, text, within="main"):
        self.page.locator(within).get_by_text(text).first.wait_for()
        assert serious_faults(self.page) == [], self.page.url
        return self
