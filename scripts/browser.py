"""Drives a headless Chromium, for the viewer's tests and benchmark and for the docs' pictures."""

from __future__ import annotations

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.support.wait import WebDriverWait

PATIENCE = 60


@contextmanager
def chromium(width: int = 1280, height: int = 900) -> Iterator[Chrome]:
    """A browser with a view of that size, in which no host's name resolves."""
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if program is None or driver is None:
        raise RuntimeError(
            "install Chromium and its driver: chromium and chromium-driver in Debian"
        )
    options = ChromeOptions()
    options.binary_location = program
    # Containers seldom allow its sandbox, and it opens only pages that we made.
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--hide-scrollbars"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Chrome(options, ChromeService(driver)) as browser:
        resize(browser, width, height)
        yield browser


def resize(browser: Chrome, width: int, height: int) -> None:
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def settle(browser: Chrome) -> None:
    """Waits until the page does not say that it is busy."""
    WebDriverWait(browser, PATIENCE, poll_frequency=0.01).until(
        lambda _: browser.execute_script("return document.body.ariaBusy !== 'true'")
    )


def visit(browser: Chrome, page: Path) -> None:
    browser.get(page.absolute().as_uri())
    settle(browser)


def screenshot(page: Path, picture: Path, width: int = 1280) -> None:
    """Saves all of a local page as a PNG file of few colours."""
    with chromium(width) as browser:
        visit(browser, page)
        resize(
            browser, width, browser.execute_script("return document.documentElement.offsetHeight")
        )
        image = Image.open(io.BytesIO(browser.get_screenshot_as_png())).convert("RGB")
    image.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE).save(
        picture, optimize=True
    )
