"""Servers and browsers on loopback, for the tests and the benchmark of the pages."""

import contextlib
import html.parser
import http.client
import io
import os
import socket
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import uvicorn
from PIL import Image

import ramet

STAMPS = Path("/usr/share/tuxpaint/stamps")
_EMPTY_TAGS = {"input", "img", "meta", "link", "option", "br"}


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def __getitem__(self, name):
        return self.attributes[name]

    @property
    def text(self):
        return " ".join(self.raw().split())

    def raw(self):
        return "".join(c if isinstance(c, str) else c.raw() for c in self.children)

    def walk(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.walk()

    def all(self, selector):
        """Takes "tag", ".class", "#id" and "[attribute]", and several with spaces between."""
        first, _, rest = selector.partition(" ")
        found = [element for element in self.walk() if element._is(first)]
        return [inner for outer in found for inner in outer.all(rest)] if rest else found

    def texts(self, selector):
        return [element.text for element in self.all(selector)]

    def _is(self, selector):
        if selector[0] == ".":
            return selector[1:] in self.attributes.get("class", "").split()
        if selector[0] == "#":
            return self.attributes.get("id") == selector[1:]
        return selector[1:-1] in self.attributes if selector[0] == "[" else self.tag == selector


class _Parser(html.parser.HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(element := Element(tag, dict(attributes)))
        if tag not in _EMPTY_TAGS:
            self.open.append(element)

    def handle_endtag(self, tag):
        assert tag in _EMPTY_TAGS or self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


class Client:
    def __init__(self, port):
        self.port = port
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def request(self, path, /, method="GET", body=None, headers=None, **query):
        """Gives the response, with its body as `data`."""
        target = "/" + path.removeprefix("./") + ("?" + urlencode(query, True) if query else "")
        self.connection.request(method, target, body, headers or {})
        response = self.connection.getresponse()
        response.data = response.read()
        return response

    def page(self, path, status=200, **options):
        response = self.request(path, **options)
        assert response.status == status, response.data.decode()[-3000:]
        parser = _Parser()
        parser.feed(response.data.decode())
        return parser.open[0]


@contextlib.contextmanager
def serving(uri, **options):
    """Gives a client of the pages, which a thread serves."""
    import ramet.serve

    with running(ramet.serve.app(uri, **options)) as client:
        yield client


@contextlib.contextmanager
def running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        client = Client(listener.getsockname()[1])
        try:
            yield client
        finally:
            client.connection.close()
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def command_serving(command, *arguments, **options):
    """Gives the process of `ramet serve`, and the address that it printed."""
    line = [command, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium(folder):
    """Gives a browser that resolves no name, and logs its requests and its console."""
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true", no_proxy="127.0.0.1,localhost")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    for argument in (
        "--headless=new",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--autoplay-policy=no-user-gesture-required",
        "--window-size=1280,940",
        f"--user-data-dir={folder}",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService("/usr/bin/chromedriver")) as browser:
        yield browser


def encoded(image, format="png", **options):
    out = io.BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def square(colour, side=8):
    return encoded(Image.new("RGB", (side, side), colour))


def stamps_store(uri, count=None):
    """The stamps with their captions and sounds, and a branch that has edited some of them."""

    def row(file):
        caption, sound = file.with_suffix(".txt"), file.with_suffix(".ogg")
        tiny = Image.open(file).convert("RGBA").convert("RGBa").resize((4, 4))
        return {
            "path": str(file.relative_to(STAMPS)),
            "caption": caption.read_text().partition("\n")[0] if caption.exists() else None,
            "kind": file.parent.name,
            "image": file.read_bytes(),
            "sound": sound.read_bytes() if sound.exists() else None,
            "colours": [level / 255 for level in tiny.tobytes()],
        }

    with ramet.open(uri) as store:
        rows = map(row, sorted(STAMPS.rglob("*.png"))[:count])
        store.create_table("stamps", rows, "path", ["image", "sound"], message="Import the stamps")
        store.tag("v1", message="As Debian ships them")
        stamps = store.fork("retouch")["stamps"]
        birds = stamps.scan(["path", "image"], "kind = 'birds'", limit=6).to_pylist()
        for bird in birds[:4]:
            image = Image.open(io.BytesIO(bird["image"]))
            bird["image"] = encoded(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT))
        stamps.upsert(birds[:4], message="Turn four birds round")
        keys = [bird["path"] for bird in birds]
        calm = {"caption": "caption || ' It is at rest.'"}
        stamps.update(set=calm, keys=keys[2:5], message="Say more in captions")
        stamps.delete(keys=keys[5:], message="Drop a duplicate")
        return keys


HOSTILE_SVG = b"""<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"
onload="localStorage.ran = 1"><script>document.documentElement.id = "ran"</script>
<image href="/leak"/></svg>"""


def hostile_store(uri):
    """Puts markup wherever text can be. Gives that text, and the paths of pages that show it."""
    name = "\"'></title></svg><script>ran=1</script><img src=x onerror=ran=1>{{7*7}}"
    markup = b"<html><script>document.documentElement.id = 'ran'</script>"
    with ramet.open(uri, sync=False) as store:
        rows = [
            {"k": name, name: name, "b": HOSTILE_SVG, "in": {name: [name]}},
            {"k": "javascript:ran=1", "b": markup},
        ]
        table = store.create_table(name, rows, "k", "b", message=name, author=name)
        store.tag("t" + name, message=name)
        store.fork(name)[name].update({name: "theirs " + name}, keys=[name], message=name)
        table.update({name: "ours " + name}, keys=[name], message=name, author=name)
    queries = [
        ("", {}),
        ("", {"ref": "no " + name}),
        ("space", {}),
        *(("table", {"table": name, "view": view}) for view in ("grid", "gallery")),
        *(
            ("table", {"table": name, field: name})
            for field in ("where", "q", "like", "page", name)
        ),
        ("table", {"table": "no " + name}),
        ("row", {"table": name, "key": name, "ref": name}),
        ("row", {"table": name, "key": "javascript:ran=1"}),
        ("history", {"table": name, "key": name}),
        ("compare", {"ref": name}),
        ("compare", {"base": "no " + name}),
    ]
    return name, [f"{path}?{urlencode(query)}".rstrip("?") for path, query in queries]
