"""Drives Debian's Firefox over WebDriver BiDi. Playwright supports only its patched build."""

import contextlib
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

from websockets.sync.client import connect

CONTROL_KEY = "\ue009"


@contextlib.contextmanager
def launch_firefox():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        Path(profile, "user.js").write_text('user_pref("network.dns.disabled", true);')
        flags = ["--headless", "--profile", profile, "--remote-debugging-port", "0"]
        process = subprocess.Popen(["firefox-esr", *flags], stderr=subprocess.PIPE, text=True)
        try:
            banner = next(line for line in process.stderr if "BiDi listening on" in line)
            process.stderr.close()  # a full pipe would block the browser
            with connect(f"{banner.split()[-1]}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
            process.wait()


class Firefox:
    def __init__(self, socket):
        self._socket, self._command_ids = socket, itertools.count()
        self._send_command("session.new", capabilities={})
        self._tab = self._send_command("browsingContext.getTree")["contexts"][0]["context"]

    def open_file(self, path):
        url = path.resolve().as_uri()
        self._send_command("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def navigate_back(self):
        self._send_command("browsingContext.traverseHistory", context=self._tab, delta=-1)

    def reload_page(self):
        self._send_command("browsingContext.reload", context=self._tab, wait="complete")

    def evaluate_script(self, expression):
        value = self._get_remote_value(
            f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        )
        return json.loads(value["value"])

    def wait_until(self, condition):
        self.evaluate_script(
            f"new Promise((resolve) => setInterval(() => ({condition}) && resolve(), 20))"
        )

    def click_element(self, selector):
        query = f"document.querySelector({json.dumps(selector)})"
        element = self._get_remote_value(f"({query}.scrollIntoView({{block: 'center'}}), {query})")
        origin = {"type": "element", "element": {"sharedId": element["sharedId"]}}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform_actions("pointer", [move, *click])

    def press_keys(self, *keys):
        """Presses `keys` as one combination."""
        presses = [{"type": "keyDown", "value": key} for key in keys]
        releases = [{"type": "keyUp", "value": key} for key in reversed(keys)]
        self._perform_actions("key", presses + releases)

    def _perform_actions(self, source_type, actions):
        source = {"type": source_type, "id": source_type, "actions": actions}
        self._send_command("input.performActions", context=self._tab, actions=[source])

    def _get_remote_value(self, expression):
        response = self._send_command(
            "script.evaluate",
            expression=expression,
            target={"context": self._tab},
            awaitPromise=True,
        )
        assert response["type"] == "success", response
        return response["result"]

    def _send_command(self, method, **params):
        command = {"id": next(self._command_ids), "method": method, "params": params}
        self._socket.send(json.dumps(command))
        response = json.loads(self._socket.recv(timeout=60))
        assert response["type"] == "success", response
        return response["result"]
