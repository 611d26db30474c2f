"""The page of `devhal view`, in Chromium, on snapshots of real allocations."""

import io
import json
import os
import pickle
import re
import signal

import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

import devhal
from browser import chromium, settle, visit
from devhal.cli import main

MIB = 1 << 20
FIRST_COLOUR, SECOND_COLOUR, IDLE = (0x5B, 0x9C, 0xF0), (0xF2, 0xA3, 0x3C), (0xDF, 0xE3, 0xEA)
devices = (f"cpu:{number}" for number in range(100, 200))


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder
        self.device = next(devices)

    def block(self, size, file="model.py", device=None):
        code = compile("devhal.empty(size, dtype=devhal.uint8, device=device)", file, "eval")
        return eval(code, {"devhal": devhal, "size": size, "device": device or self.device})

    def show(self, name="a.json"):
        devhal.memory_snapshot(self.folder / name, device=self.device)
        self.open(self.folder / name)

    def show_pools(self, pools):
        """`pools` maps a size to the name of the pool that holds each block of that size."""
        document = devhal.memory_snapshot(device=self.device)
        document["pools"] = [None, *pools.values()]
        index = {size: number for number, size in enumerate(pools, 1)}
        (device,) = document["devices"]
        history = device["history"]
        for block in device["blocks"] + (history["start"]["blocks"] if history else []):
            block["pool"] = index.get(block["bytes"], 0)
        if history:
            calls = zip(history["events"]["op"], history["events"]["bytes"], strict=True)
            history["events"]["pool"] = [
                index.get(size, 0) if op in ("alloc", "free") else 0 for op, size in calls
            ]
        (self.folder / "a.json").write_text(json.dumps(document))
        self.open(self.folder / "a.json")

    def open(self, snapshot):
        assert main(["view", str(snapshot), "-o", str(self.folder / "page.html")]) == 0
        visit(self.browser, self.folder / "page.html")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).text

    def press(self, selector, *keys):
        self.find(selector).send_keys(*keys)
        settle(self.browser)

    def click(self, selector):
        self.find(selector).click()
        settle(self.browser)

    def type(self, *keys):
        """Presses keys wherever the focus is."""
        ActionChains(self.browser).send_keys(*keys).perform()
        settle(self.browser)

    def shares(self):
        """Each row's name, and its bytes at the peak."""
        return [tuple(row[:2]) for row in self.rows()]

    def rows(self):
        return self.browser.execute_script(
            "return [...document.querySelectorAll('#groups tr')]"
            ".map((row) => [...row.cells].slice(0, -1).map((cell) => cell.textContent))"
        )

    def area(self, selector, colour):
        image = Image.open(io.BytesIO(self.find(selector).screenshot_as_png)).convert("RGB")
        return sum(count for count, found in image.getcolors(1 << 24) if found == colour)


@pytest.fixture(scope="module")
def browser():
    with chromium(1280, 1100) as browser:
        yield browser


@pytest.fixture
def page(browser, tmp_path):
    handler = signal.getsignal(signal.SIGINT)
    devhal.configure(memory_history=True)
    yield Page(browser, tmp_path)
    devhal.configure(memory_history=None, oom_snapshot=None)
    signal.signal(signal.SIGINT, handler)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.fixture
def story(page):
    """Seven events: three blocks, each with its pages, and then the free of the middle one."""
    kept = [page.block(6 * MIB, "a/weights.py"), page.block(12 * MIB, "a/cache.py")]
    kept.append(page.block(2 * MIB, "a/weights.py"))
    del kept[1]
    page.show()
    return page


@pytest.fixture
def server(page):
    """Two pools and a block in none. One line allocates in both pools."""
    kept = [page.block(size * MIB, "load.py") for size in (96, 4)]
    kept.append(page.block(2 * MIB, "step.py"))
    page.show_pools({96 * MIB: "weights", 4 * MIB: "cache"})
    page.click("#by-event")
    return page


def test_the_page_opens_at_the_peak(story):
    assert "after 6 events: 20.00 MiB live, 20.00 MiB reserved" in story.text("#moment")
    assert story.rows() == [
        ["cache.py:1 in <module>", "12.00 MiB", "×1", "12.00 MiB", "×1"],  # noqa: RUF001
        ["weights.py:1 in <module>", "8.00 MiB", "×2", "8.00 MiB", "×2"],  # noqa: RUF001
    ]


def test_the_map_gives_each_site_its_share_at_any_moment(story):
    cache, weights = story.area("#map", FIRST_COLOUR), story.area("#map", SECOND_COLOUR)
    assert cache / weights == pytest.approx(12 / 8, rel=0.03)
    story.press("#chart", Keys.END)
    assert story.area("#map", FIRST_COLOUR) == 0
    assert story.area("#map", IDLE) == pytest.approx(cache, rel=0.03)


def test_the_chart_stacks_the_sites_under_the_reserved_line(story):
    story.press("#by-event", Keys.ENTER)
    areas = [story.area("#chart", colour) for colour in (FIRST_COLOUR, SECOND_COLOUR, IDLE)]
    expected = [12 * 3, 6 * 4 + 8 * 2, 6 + 12 + 2 + 12]  # MiB times moments.
    assert [area / sum(areas) for area in areas] == pytest.approx(
        [area / sum(expected) for area in expected], abs=0.02
    )


def test_the_keyboard_reaches_every_moment_block_and_site(story):
    story.press("#chart", Keys.HOME, Keys.SHIFT, Keys.RIGHT, Keys.RIGHT)
    assert "after 2 events: 6.00 MiB live" in story.find("#chart").get_attribute("aria-valuetext")
    story.press("#chart", "p")
    story.press("#map", Keys.RIGHT, Keys.RIGHT)
    described = story.text("#block")
    assert re.match(r"12.00 MiB at 0x[0-9a-f]+, from cache.py:1", described)
    assert re.search(r"freed at .* by test_viewer.py:\d+ in story", described)

    story.press("#map", Keys.TAB * 5, Keys.ENTER)
    assert story.browser.switch_to.active_element.text == "weights.py:1 in <module>"
    assert story.area("#map", FIRST_COLOUR) == 0 < story.area("#map", SECOND_COLOUR)


def test_the_mouse_moves_the_cursor_and_finds_a_block(story):
    story.press("#by-event", Keys.ENTER)
    chart, mouse = story.find("#chart"), ActionChains(story.browser, duration=0)
    mouse.click_and_hold(chart).move_by_offset(-chart.size["width"] // 8, 0).release().perform()
    settle(story.browser)
    assert "after 2 events" in story.text("#moment")
    mouse.move_to_element_with_offset(story.find("#map"), 0, -100).perform()
    assert "6.00 MiB at" in story.text("#block")


def test_grouping_by_pool_colours_the_table_the_map_and_the_chart(server):
    def ratio(part):
        return server.area(part, FIRST_COLOUR) / server.area(part, SECOND_COLOUR)

    by_site = ratio("#chart")
    assert ratio("#map") > 40
    server.press("#by-pool", Keys.ENTER)
    assert server.shares() == [
        ("weights", "96.00 MiB"),
        ("cache", "4.00 MiB"),
        ("(no pool)", "2.00 MiB"),
    ]
    assert ratio("#map") == pytest.approx(96 / 4, rel=0.1)
    assert ratio("#chart") < by_site / 3
    server.press("#map", Keys.HOME)
    assert "from load.py:1 in <module>, in pool weights\n" in server.text("#block")


def test_a_file_with_no_pools_has_no_switch_and_a_site_can_be_hidden_by_keyboard(story):
    assert not story.find("#by-pool").is_displayed()
    story.click("#by-event")
    before = story.area("#chart", SECOND_COLOUR)
    story.press("#map", Keys.TAB * 4, Keys.ENTER)
    assert "20.00 MiB live (12.00 MiB of it hidden)" in story.text("#moment")
    assert story.area("#chart", FIRST_COLOUR) == story.area("#map", FIRST_COLOUR) == 0
    assert story.area("#chart", SECOND_COLOUR) / before == pytest.approx(20 / 8, rel=0.05)
    story.type(Keys.ENTER)
    assert "hidden" not in story.text("#main")
    assert story.area("#chart", SECOND_COLOUR) == before


def test_a_hidden_pool_stays_out_of_the_call_sites_until_it_is_shown(server):
    server.click("#by-pool")
    server.click("[aria-label='Hide weights']")
    server.click("#by-site")
    assert "96.00 MiB of the 102.00 MiB live at the cursor is hidden" in server.text("#hidden")
    assert [share for _, share in server.shares()] == ["4.00 MiB", "2.00 MiB"]
    server.press("#map", Keys.HOME)
    assert "in pool weights (hidden)" in server.text("#block")
    server.click("[aria-label^='Hide step.py']")
    server.press("#hidden-groups :last-child", Keys.ENTER)
    assert server.text("#hidden-bytes").startswith("2.00 MiB of")
    assert server.shares()[0][1] == "100.00 MiB"
    server.type(Keys.ENTER)
    assert not server.find("#hidden").is_displayed()


def test_everything_can_be_hidden_and_shown_again(story):
    for _ in range(2):
        story.click("[aria-label^=Hide][name]")
    assert story.area("#chart", FIRST_COLOUR) == story.area("#chart", SECOND_COLOUR) == 0
    story.click("#show-all")
    assert story.area("#chart", FIRST_COLOUR) > 0 < story.area("#chart", SECOND_COLOUR)


def test_a_brief_peak_of_what_is_left_is_drawn(page):
    for number in range(3000):
        page.block(8 * MIB, "large.py")
        if number == 1000:
            page.block(MIB, "brief.py")
    page.show()
    page.click("[aria-label^='Hide large.py']")
    assert page.area("#chart", SECOND_COLOUR) > 150


def test_of_many_pools_the_largest_are_listed_and_a_hidden_one_lends_its_colour(page):
    sizes = [1024 * (1 + number * 37 % 100) for number in range(100)]
    kept = [page.block(size) for size in sizes]
    page.show_pools({block.nbytes: f"r{block.nbytes // 1024}" for block in kept})
    page.click("#by-pool")
    assert [name for name, _ in page.shares()] == [f"r{100 - rank}" for rank in range(9)]
    assert page.text("#more") == f"91 more pools, holding {91 * 92 / 2 / 1024:.2f} MiB"
    first, second = page.area("#map", FIRST_COLOUR), page.area("#map", SECOND_COLOUR)
    page.click("[aria-label='Hide r100']")
    assert page.area("#map", SECOND_COLOUR) == second
    assert page.area("#map", FIRST_COLOUR) / first == pytest.approx(0.92, abs=0.05)


@pytest.mark.parametrize(("history", "heading"), [(2, "At the highest"), (False, "Live")])
def test_pools_are_known_without_the_events_of_the_peak(page, history, heading):
    devhal.configure(memory_history=history)
    kept = page.block(2 * MIB)
    page.block(8 * MIB)
    page.block(512)
    page.show_pools({kept.nbytes: "weights"})
    page.click("#by-pool")
    assert (page.text("#sort-peak"), page.shares()[0]) == (heading, ("weights", "2.00 MiB"))


@pytest.mark.parametrize(
    ("name", "shown"),
    [("</script><img src=x>\x1b\u202e", "</script><img src=x>\\x1b\\u202e"), ("", '""')],
)
def test_any_name_of_a_pool_is_shown_as_text(page, name, shown):
    page.block(4096)
    page.show_pools({4096: name})
    page.click("#by-pool")
    page.click("#groups [name=hide]")
    page.press("#map", Keys.HOME)
    assert page.rows()[0][0] == shown
    assert f"in pool {shown}" in page.text("#block")
    assert page.text("#hidden-groups") == f"Show pool {shown}"


def test_zooming_shows_a_block_that_is_smaller_than_a_pixel(page):
    kept = [page.block(64 * MIB, "large.py"), page.block(512, "small.py")]
    page.show()
    page.press("#map", Keys.HOME)
    if f"{kept[1].nbytes} B" not in page.text("#block"):
        page.press("#map", Keys.END)
    assert 0 < page.area("#map", SECOND_COLOUR) + page.area("#map", (0x1B, 0x22, 0x30)) < 2000
    page.press("#map", "+" * 14)
    assert page.area("#map", SECOND_COLOUR) > 2000


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("</script><script>window.ran=1</script>", None),
        ("<!--<script><img src=x onerror='window.ran=1'>", None),
        ("\"'`${window.ran=1}$script&amp;\\", None),
        ("line\u2028break\x1b\u202eé漢", "line\\u2028break\\x1b\\u202eé漢"),
        (os.fsdecode(b"latin\xe9"), "latin\\udce9"),
    ],
)
def test_markup_in_a_name_stays_text(page, name, shown):
    page.block(4096, name)
    page.show(name.replace("/", ""))
    assert page.find("#groups button").get_attribute("title") == f"{shown or name}:1 in <module>"
    assert page.browser.title == page.text("h1") == (shown or name).replace("/", "")
    page.press("#map", Keys.RIGHT)
    assert (shown or name).rpartition("/")[2] in page.text("#block")
    assert page.browser.execute_script("return [window.ran, document.images.length]") == [None, 0]


def test_it_says_that_events_were_dropped_and_still_knows_the_peak(page):
    devhal.configure(memory_history=4)
    kept = page.block(MIB, "kept.py")
    page.block(9 * MIB, "gone.py")
    for _ in range(5):
        page.block(kept.nbytes, "small.py")
    page.show()
    assert re.search(r"first 11 events did not fit.*peak came before", page.text("#notices"))
    assert [row[1::2] for row in page.rows()[:2]] == [["9.00 MiB", "–"], ["1.00 MiB"] * 2]  # noqa: RUF001


def test_the_peaks_outlast_a_reset_of_the_statistics(page):
    page.block(8 * MIB)
    devhal.empty_cache(device=page.device)
    devhal.reset_peak_memory_stats(device=page.device)
    page.show()
    assert re.search(r"Peak live\s8.00 MiB.*\sPeak reserved\s8.00 MiB", page.text("#totals"))


def test_a_snapshot_with_no_recording_shows_the_map(page):
    devhal.configure(memory_history=False)
    kept = page.block(MIB)
    page.show()
    assert "DEVHAL_MEMORY_HISTORY=1" in page.text("#notices")
    assert not page.find("#chart").is_displayed()
    page.press("#map", Keys.RIGHT)
    assert page.text("#block").startswith(f"{kept.nbytes / MIB:.2f} MiB at")


def test_running_out_opens_on_that_device_and_others_can_be_chosen(page):
    devhal.configure(oom_snapshot=page.folder / "oom.json")
    kept = [page.block(2 * MIB), page.block(30 * MIB, device="cpu:0")]
    with pytest.raises(MemoryError):
        page.block(1 << 46, "<b>greedy.py")
    page.open(page.folder / "oom.json")
    assert page.text("#devices [aria-pressed=true]") == page.device
    assert f"{page.device} is out of memory" in page.text("#notices")
    assert "64.00 TiB was refused to <b>greedy.py:1" in page.text("#moment")
    page.press("#devices button", Keys.ENTER)
    assert f"{kept[1].nbytes / MIB:.2f} MiB live" in page.text("#moment")


def test_the_theme_follows_the_system_and_the_button(story):
    def lightness():
        colour = story.find("section").value_of_css_property("background-color")
        return int(re.search(r"\d+", colour).group())

    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    story.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    visit(story.browser, story.folder / "page.html")
    before = lightness()
    story.press("#theme", Keys.ENTER)
    story.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    assert before < 64 < 192 < lightness()


def test_a_peak_of_one_event_among_a_million_is_drawn_and_found(page):
    for number in range(500_000):
        devhal.empty(1, device=page.device)
        if number == 333_333:
            page.block(2 * MIB, "spike.py")
    page.show()
    assert "1,000,000" in page.text("#totals")
    assert "2.00 MiB live" in page.text("#moment")
    page.press("#chart", Keys.END)
    assert page.area("#chart", FIRST_COLOUR) > 50


def test_a_pytorch_snapshot_shows_its_segments_and_keeps_its_names_as_text(page):
    frames = [{"filename": "<img src=x>.py", "line": 4, "name": "step"}]
    trace = [
        {"action": action, "addr": 1 << 40, "size": size * MIB, "time_us": size, "frames": frames}
        for action, size in (("segment_alloc", 20), ("alloc", 15))
    ]
    (page.folder / "a.pickle").write_bytes(pickle.dumps({"segments": [], "device_traces": [trace]}))
    page.open(page.folder / "a.pickle")
    assert page.text("#origin") == "PyTorch memory snapshot"
    assert page.text("#moment").endswith("after 2 events: 15.00 MiB live, 20.00 MiB reserved")
    assert page.rows()[0][:2] == ["<img src=x>.py:4 in step", "15.00 MiB"]
    assert page.area("#map", FIRST_COLOUR) / page.area("#map", IDLE) == pytest.approx(3, rel=0.05)


def test_a_file_with_no_clock_or_segments_shows_no_times_addresses_or_reserved_bytes(page):
    (page.folder / "a.csv").write_text("alloc,a,4096\nalloc,b,1024\nfree,a\n")
    page.open(page.folder / "a.csv")
    page.press("#map", Keys.HOME)
    assert page.text("#moment") == "After 2 events: 5.00 KiB live"
    assert "Allocated at event 1; freed at event 3" in page.text("#block")
    assert re.findall("reserved.*|0x|Time|NaN", page.text("#main")) == ["reserved"]
    assert "Not in the file" in page.text("#totals")
