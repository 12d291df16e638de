import shutil
import socket
import subprocess
import warnings

import pytest
from playwright.sync_api import expect, sync_playwright

import credax
from credax.views import write_report
from tests.runs.fakes import sums
from tests.views.browser.browsers import Chromium, Firefox
from tests.views.samples import maths_questions, odd_questions

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
expect.set_options(timeout=30_000)


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"needs {names[0]} on PATH")


@pytest.fixture(scope="module")
def chromium():
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Playwright drives only its own builds of Firefox, so Mozilla's client drives this one."""
    path, folder = program("firefox", "firefox-esr"), tmp_path_factory.mktemp("firefox")
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "marionette.port": port,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
    }
    lines = (f"user_pref({name!r}, {value!r});\n" for name, value in settings.items())
    (folder / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            client = Marionette(port=port)
            client.start_session({"strictFileInteractability": False})
            yield client, folder
            client.delete_session()
        finally:
            process.terminate()


@pytest.fixture
def page(chromium):
    """A page that must raise no error, break no policy and ask for nothing outside itself."""
    context = chromium.new_context(offline=True, has_touch=True)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r))
    yield page
    context.close()
    assert not faults


@pytest.fixture(params=["chromium", "firefox"])
def browser(request, tmp_path):
    if request.param == "chromium":
        yield Chromium(request.getfixturevalue("page"), tmp_path)
        return
    firefox = Firefox(*request.getfixturevalue("firefox"))
    yield firefox
    firefox.value("localStorage.clear()")  # one profile serves every test
    firefox.goto("about:blank")


@pytest.fixture(scope="session")
def maths_report(tmp_path_factory):
    """Also two accepted sums, of which q1 is wrong by its gold, markup, and a choice of planets."""
    right, wrong = sums(2, recorded=True)
    marked, planet, *_ = odd_questions()
    with warnings.catch_warnings(action="ignore", category=credax.CredaxWarning):
        run = credax.run(
            [*maths_questions(), right, {**wrong, "gold": 99}, planet, marked],
            out=tmp_path_factory.mktemp("maths"),
            calibration=credax.Calibration.default(),
            min_confidence=0.35,
            progress=False,
        )
        return write_report(run, progress=False).as_uri()
