"""The pages in Chromium. With RAMET_SCREENSHOTS=FOLDER, each step leaves a picture there."""

import base64
import json
import os
from pathlib import Path
from urllib.parse import urlencode

import pytest
from served import STAMPS, chromium, command_serving, hostile_store, serving, stamps_store

import ramet

pytestmark = pytest.mark.browser
ENTER, RIGHT, DOWN = "\ue007", "\ue014", "\ue015"
RECORD_A_FILM = """
const done = arguments[0], canvas = document.createElement("canvas");
const pen = canvas.getContext("2d"), recorder = new MediaRecorder(canvas.captureStream());
const painter = setInterval(() => pen.fillRect(Math.random() * 300, 50, 9, 9), 30);
recorder.ondataavailable = async ({ data }) => done([...new Uint8Array(await data.arrayBuffer())]);
recorder.start();
setTimeout(() => (clearInterval(painter), recorder.stop()), 2500);
"""


class Tab:
    def __init__(self, browser):
        self.browser = browser

    def run(self, script):
        return self.browser.execute_script(script)

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        ready = f"return document.readyState == 'complete' && ({condition})"
        WebDriverWait(self.browser, 60, 0.1).until(lambda _: self.run(ready), condition)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [element.text for element in self.all(selector)]

    def type(self, *keys):
        for key in keys:
            self.browser.switch_to.active_element.send_keys(key)

    def leave(self, action, *arguments):
        self.run("window.left = true")
        action(*arguments)
        self.until("!window.left")

    def click(self, selector):
        self.leave(self.all(selector)[0].click)

    def look(self, name):
        """Waits for the pictures in sight, of which none may be broken."""
        self.until(
            "!document.querySelector('[aria-busy]') && [...document.images].every(i => "
            "i.naturalWidth || i.getBoundingClientRect().top > innerHeight)"
        )
        assert self.texts(".error") == []
        if folder := os.environ.get("RAMET_SCREENSHOTS"):
            self.browser.save_screenshot(Path(folder) / f"{name}.png")

    def requests(self):
        """Gives what was asked for over a network since the last call."""
        events = [json.loads(e["message"])["message"] for e in self.browser.get_log("performance")]
        sent = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
        return [p["request"]["url"] for p in sent if p["documentURL"].startswith("http")]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def tab(browser):
    browser.get("about:blank")
    browser.get_log("performance"), browser.get_log("browser")
    return Tab(browser)


def test_from_the_gallery_to_a_merge(tab, tmp_path, ramet_command):
    birds = stamps_store(uri := tmp_path / "stamps.ramet")
    with ramet.open(uri) as store:
        count = store["stamps"].count("kind = 'birds'")
        turned = store.branch("retouch")["stamps"].get_blobs(birds[:4], "image")
    with command_serving(ramet_command, uri, "--write") as (_, address):
        tab.browser.get(address)
        tab.look("store")
        assert "MiB" in tab.texts(".space strong")[0]
        tab.click(".tables a")
        tab.look("gallery")
        assert len(tab.all(".gallery img")) == 48
        tab.leave(tab.type, "]")
        assert "page=2" in tab.browser.current_url

        tab.leave(tab.type, "f", "knd = 'birds'" + ENTER)
        tab.look("mistake")
        assert 'did you mean "kind"' in tab.texts("#where-mistake")[0]
        tab.leave(tab.type, RIGHT, "i", ENTER)  # The caret is where the mistake starts.
        tab.look("filtered")
        assert tab.texts("#count strong") == [str(count)]

        tab.leave(tab.type, "j", DOWN, "k", ENTER)
        [opened] = tab.texts("main h1")
        tab.look("row")
        tab.leave(tab.type, "j")
        assert tab.texts("main h1") != [opened]
        tab.leave(tab.type, "u")
        assert tab.texts("#count strong") == [str(count)]
        tab.leave(tab.type, "j", "m")
        tab.look("similar")
        assert tab.all("[data-row]")[0].get_attribute("title") == birds[0]

        tab.leave(tab.type, "r", "retouch" + ENTER)
        tab.leave(tab.type, "c")
        tab.look("compare")
        pairs = tab.all(".pair:has(img)")
        assert len(pairs) == 4
        old, new = (image.rect for image in pairs[0].find_elements("css selector", "img"))
        assert old["y"] == new["y"] and old["x"] + old["width"] <= new["x"]
        light = tab.run("return getComputedStyle(document.body).backgroundColor")
        tab.type("t")
        tab.look("dark")
        assert tab.run("return getComputedStyle(document.body).backgroundColor") != light
        tab.type("t")

        tab.all(".merge .message")[0].send_keys("Take the retouched birds")
        tab.click("#merge")
        tab.look("merged")
        assert tab.texts(".notice") == ["Merged into main as version 2."]
        fetched = [url for url in tab.requests() if not url.startswith("data:")]
        assert len(fetched) > 50 and [url for url in fetched if not url.startswith(address)] == []
        said = [entry["message"] for entry in tab.browser.get_log("browser")]
        assert [text for text in said if "knd" not in text] == []
    with ramet.open(uri) as store:
        assert store["stamps"].get_blobs(birds[:4], "image") == turned
        assert store.log(1)[0]["message"] == "Take the retouched birds"


def test_sound_and_film_play_and_seek_behind_a_token(tab, tmp_path):
    film = bytes(tab.browser.execute_async_script(RECORD_A_FILM))
    row = {"id": 1, "sound": STAMPS / "animals/birds/blackbird.ogg", "film": film}
    with ramet.open(tmp_path / "s") as store:
        store.create_table("t", [row], "id", ["sound", "film"])
    with serving(tmp_path / "s", token="s3cret") as client:
        tab.browser.get(f"http://me:s3cret@127.0.0.1:{client.port}/row?table=t&key=1")
        for player in ("document.querySelector('audio')", "document.querySelector('video')"):
            tab.until(f"{player}.readyState > 0")
            tab.run(f"{player}.muted = true; {player}.currentTime = 0.5; {player}.play()")
            tab.until(f"{player}.currentTime > 0.6 && {player}.played.start(0) > 0.4")
        tab.look("media")
        assert tab.texts(".changes .badge") == ["added"]


def test_stored_scripts_do_not_run(tab, tmp_path):
    name, paths = hostile_store(tmp_path / "s")
    for key in (name, "javascript:ran=1"):
        paths.append("payload?" + urlencode({"table": name, "key": key, "column": "b"}))
    paths.append(paths[-2].replace("payload", "thumbnail"))
    has_run = "return Boolean(window.ran) || document.documentElement.id == 'ran'"
    with serving(tmp_path / "s", write=True) as client:
        for path in [*paths, ""]:
            tab.browser.get(f"http://127.0.0.1:{client.port}/{path}")
            tab.until("!document.querySelector('[aria-busy]')")
            assert not tab.run(has_run), path
        assert tab.run("return localStorage.ran") is None
        unguarded = base64.b64encode(client.request(paths[-1]).data).decode()
    tab.browser.get(f"data:image/svg+xml;base64,{unguarded}")
    assert tab.run(has_run)
