"""How large a report is, and how soon it opens and answers: `python bench/browsers.py`."""

import shutil
import statistics
import time

import detkit
from harness import new_folder
from scoring import data_set, forget

PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
READY = "main[aria-busy=false]"
# From the change to the frame that shows it.
CHANGE = """async (score) => {
    const [input, start] = [document.getElementById("score"), performance.now()];
    input.value = score;
    input.dispatchEvent(new Event("change"));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def launch(driver, name):
    """The system's own browser, or None."""
    program = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    channel = "moz-firefox" if name == "firefox" else None
    return program and getattr(driver, name).launch(executable_path=program, channel=channel)


def timed(call):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_browser(browser, path):
    page = browser.new_page()

    def load():
        page.goto("about:blank")
        page.goto(path.as_uri())
        page.wait_for_selector(READY)

    opening = timed(load)
    changes = [page.evaluate(CHANGE, score) for score in (0.5, 0.1, 0, 0.9, 0.01, 0.3, 0.001) * 3]
    return (
        f"opens in {opening:.2f} s; a threshold takes {statistics.median(changes):.0f} ms, and at "
        f"most {max(changes):.0f} ms"
    )


if __name__ == "__main__":
    from playwright.sync_api import sync_playwright

    result, path = detkit.evaluate(*data_set(5000)), new_folder() / "report.html"
    writing = timed(lambda: detkit.write_report(forget(result), path))
    print(f"written in {writing:.2f} s, {path.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as driver:
        for name in PROGRAMS:
            browser = launch(driver, name)
            print(name, browser.version, in_browser(browser, path))
            browser.close()
