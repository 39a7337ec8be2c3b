"""The HTML export as Chromium sees it. `.ci/check-browser` runs this."""

import os
import shutil
import subprocess
import tempfile
import threading
import unittest
from collections import defaultdict
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from logs import Log

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --virtual-time-budget=3000 --dump-dom"
)


class Dom(HTMLParser):
    """A page after its scripts have run: each tag's attributes, and all text."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: defaultdict[str, list[dict[str, str]]] = defaultdict(list)
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags[tag].append({name: value or "" for name, value in attrs})

    def handle_data(self, data: str) -> None:
        self.text += data

    def of_class(self, name: str) -> list[dict[str, str]]:
        return [tag for tags in self.tags.values() for tag in tags if name in tag.get("class", "").split()]


class SiteTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.site = self.folder / "site"
        requests: list[str] = []
        self.requests = requests

        class Remote(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                requests.append(self.path)
                self.send_error(404)

            def log_message(self, format: str, *args: object) -> None:
                pass

        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Remote))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        self.remote = f"http://127.0.0.1:{server.server_port}"
        self.markup = (
            "\"'></title></pre></summary></a><script>document.documentElement.id='ran'</script>"
            f"<img src={self.remote}/img onerror=\"document.documentElement.id='ran'\">"
            f"<link rel=stylesheet href={self.remote}/css><iframe src={self.remote}/frame></iframe>"
        )

    def export(self, *logs: Log) -> None:
        for log in logs:
            log.save(self.folder / "home")
        command = [str(Path(os.environ["ASR_HOST"]).resolve()), "convert", "home", "--format", "html", "-o", "site"]
        subprocess.run(command, cwd=self.folder, env={"HOME": str(self.folder)}, check=True, capture_output=True)

    def open(self, page: str) -> Dom:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser") or self.fail("chromium is not on PATH")
        command = [chromium, *FLAGS.split(), f"--user-data-dir={self.folder / 'profile'}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--no-sandbox")
        environment = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}
        url = f"{self.site.as_uri()}/{page}"
        return Dom(subprocess.run([*command, url], env=environment, check=True, capture_output=True, text=True).stdout)

    def test_markup_in_every_field_stays_text(self) -> None:
        bad = self.markup
        log = Log("hostile", cwd=bad)
        log.model = bad
        log.entry("session_info", name=bad).entry("model_change", provider=bad, modelId=bad)
        log.prompt(bad, {"type": "image", "mimeType": bad, "data": PIXEL}, {"type": bad, "text": bad})
        log.respond({"type": "thinking", "thinking": bad}).tool(bad, {bad: bad}, bad)
        log.tool("edit", {"path": bad}, bad, details={"patch": f"@@ {bad}\n-{bad}\n+{bad}\n"})
        log.reply(f"{bad}\n\n<div>{bad}</div>\n\n```{bad}\n{bad}\n```\n\n| `{bad}` |\n|:-:|\n| **bold** |")
        log.reply(f"![remote]({self.remote}/picture) [a](javascript:alert(1)) [b](data:text/html,x) [c](//127.0.0.1/)")
        log.respond({"type": "text", "text": bad}, stopReason="error", errorMessage=bad)
        log.entry("compaction", summary=bad, firstKeptEntryId=log.leaf)
        self.export(log, log.fork("child").prompt(bad).reply(bad))

        pages = {page: self.open(page) for page in ["index.html", "pi/hostile.html", "pi/child.html"]}
        for page, dom in pages.items():
            with self.subTest(page):
                self.assertIn(bad, dom.text)
                self.assertNotIn("id", dom.tags["html"][0])
                self.assertEqual([len(dom.tags[tag]) for tag in ["script", "link", "iframe"]], [1, 2, 0])
                names = {name for tags in dom.tags.values() for tag in tags for name in tag}
                self.assertEqual([name for name in names if name.startswith("on")], [])
                for link in dom.tags["a"]:
                    self.assertRegex(link["href"], rf"^(\.\./|#|pi/|index\.html$|{self.remote}/picture$)")
        dom = pages["pi/hostile.html"]
        self.assertEqual([image["src"][:9] for image in dom.tags["img"]], ["../media/"])
        self.assertIn({"href": f"{self.remote}/picture"}, dom.tags["a"])
        self.assertEqual(len(dom.tags["strong"]), 1)
        self.assertEqual(self.requests, [])

    def test_the_policy_would_stop_markup_that_got_through(self) -> None:
        self.export(Log("plain").prompt("MARK"))
        page = (self.site / "pi/plain.html").read_text().replace("</main>", f"{self.markup}</main>")
        (self.site / "pi/guarded.html").write_text(page)
        self.assertNotIn("id", self.open("pi/guarded.html").tags["html"][0])
        self.assertEqual(self.requests, [])

        (self.site / "pi/unguarded.html").write_text(page.replace("Content-Security-Policy", "none"))
        self.assertEqual(self.open("pi/unguarded.html").tags["html"][0].get("id"), "ran")
        self.assertIn("/img", self.requests)

    def test_the_filter_keeps_rows_that_hold_every_word(self) -> None:
        self.export(
            Log("s1").prompt("Fix the basket").reply("Done"),
            Log("s2", cwd="/work/blog").prompt("Fix the feed").reply("Done"),
            Log("s3", start="2026-04-01T09:00:00").prompt("Größe ändern").reply("Done"),
        )
        cases = {
            "": "s1 s2 s3",
            "FIX": "s1 s2",
            "fix+blog": "s2",
            "2026-04+gr%C3%B6": "s3",
            "pi:s1": "s1",
            "%3Cb%3E": "",
        }
        for words, expected in cases.items():
            with self.subTest(words):
                rows = self.open(f"index.html#q={words}").of_class("row")
                shown = sorted(row["data-session"].removeprefix("pi:") for row in rows if "hidden" not in row)
                self.assertEqual((len(rows), shown), (3, expected.split()))

    def test_a_fork_leads_to_its_point_in_a_long_session(self) -> None:
        long = Log("long")
        for turn in range(4000):
            long.prompt(f"Step {turn}.").tool("bash", {"command": "make"}, "ok").reply("Built.")
        fork = long.fork("fork").prompt("Another way").reply("Done")
        self.export(long.prompt("The end").reply("Done"), fork)

        self.assertLess(len(self.open("pi/long.html").of_class("prompt")), 1000)
        [link] = [link["href"] for link in self.open("pi/fork.html").tags["a"] if "long.html#" in link["href"]]
        landed = self.open(f"pi/{link}")
        self.assertEqual([rule["id"] for rule in landed.of_class("fork")], [link.split("#")[1]])
        self.assertIn("Step 3999.", landed.text)
