"""Chromium and Firefox behind one small interface, at the width of a phone."""

import time
from urllib.parse import quote

WIDTH, HEIGHT, PATIENCE = 500, 800, 30
HELPERS = """
    const one = (selector) => document.querySelector(selector);
    const all = (selector) => Array.from(document.querySelectorAll(selector));
    const box = (selector) => one(selector).getBoundingClientRect();
"""


class Browser:
    def wait_until(self, expression, wanted):
        deadline = time.monotonic() + PATIENCE
        while (found := self.value(expression)) != wanted and time.monotonic() < deadline:
            time.sleep(0.05)
        assert found == wanted

    def wait_for_question(self, id):
        self.wait_until('!one("#label").inert && one("#page h3 bdi")?.textContent', id)

    def visit(self, report, id):
        self.goto(f"{report}#q={quote(id)}")
        self.wait_for_question(id)

    def text(self, selector):
        return self.value(f"one({selector!r}).textContent")

    def double_tap(self, selector):
        """Twice at the same place, whatever is there by the second time."""
        x, y, width, height = self.value(f"Object.values(box({selector!r}).toJSON()).slice(0, 4)")
        self.tap_twice(int(x + width / 2), int(y + height / 2))

    def download(self):
        saved, deadline = self.downloads / "labels.jsonl", time.monotonic() + PATIENCE
        saved.unlink(missing_ok=True)
        self.click("#download")
        while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
            self.value("0")  # Playwright hands over its events only while it is called
        return saved


class Chromium(Browser):
    def __init__(self, page, folder):
        self.page, self.downloads = page, folder
        page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
        page.on("download", lambda file: file.save_as(folder / file.suggested_filename))
        self.goto, self.reload, self.click = page.goto, page.reload, page.click
        self.upload = page.set_input_files

    def value(self, expression):
        return self.page.evaluate(f"() => {{ {HELPERS} return {expression}; }}")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def tap_twice(self, x, y):
        """The touches bear their own times, which a busy machine does not stretch."""
        session, now = self.page.context.new_cdp_session(self.page), time.time()
        for step, kind in enumerate(["touchStart", "touchEnd"] * 2):
            points = [{"x": x, "y": y}] if kind == "touchStart" else []
            touch = {"type": kind, "touchPoints": points, "timestamp": now + 0.05 * step}
            session.send("Input.dispatchTouchEvent", touch)


class Firefox(Browser):
    def __init__(self, client, folder):
        self.client, self.downloads = client, folder
        client.set_window_rect(width=WIDTH, height=HEIGHT)
        self.goto, self.reload = client.navigate, client.refresh

    def value(self, expression):
        return self.client.execute_script(f"{HELPERS} return {expression};", sandbox=None)

    def click(self, selector):
        self.client.find_element("css selector", selector).click()

    def upload(self, selector, path):
        self.client.find_element("css selector", selector).send_keys(str(path))

    def press(self, *keys):
        from marionette_driver.keys import Keys

        sequence = self.client.actions.sequence("key", "keyboard")
        for chord in keys:
            held = [k if len(k) == 1 else getattr(Keys, k.upper()) for k in chord.split("+")]
            for key in held:
                sequence.key_down(key)
            for key in reversed(held):
                sequence.key_up(key)
        sequence.perform()

    def tap_twice(self, x, y):
        pointer = self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        pointer.pointer_move(x, y).click().click().perform()
