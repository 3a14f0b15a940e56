"""The server: logging in, and many tabs that come and go."""

import asyncio
import json
import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from bokeh.util.token import generate_jwt_token, generate_session_id
from browser.driver import App, server
from playwright.sync_api import expect
from tornado.httpclient import HTTPClientError
from tornado.websocket import websocket_connect

pytestmark = [pytest.mark.browser, pytest.mark.thorough]

MINE = """
import numpy as np
from fusion_explorer import Explorer

Explorer(lambda x: np.sqrt(np.exp(x) + 1), np.ones(4096, np.float32)).servable()
"""
HELD = """
import gc, threading
import panel as pn, psutil
from fusion_explorer.background.job import Job
from fusion_explorer.state.session import Session

gc.collect()
sessions = sum(type(each) is Session for each in gc.get_objects())
jobs = sum(isinstance(each, Job) for each in threading.enumerate())
pn.Row().servable(title=f"{sessions} sessions, {jobs} jobs, {len(psutil.Process().children())} workers")
"""


def title(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        return re.search("<title>(.*)</title>", page.read().decode())[1]


@pytest.mark.timeout(900)
def test_ten_tabs_share_a_worker_and_leave_nothing_when_closed(browser, tmp_path):
    """Each is closed while results are on their way to it. `server` fails on any traceback in the log."""
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "held.py").write_text(HELD)
    options = "--address", "127.0.0.1", "--unused-session-lifetime", 20_000, "--check-unused-sessions", 500
    with server("panel", "serve", "mine.py", "held.py", *options, cwd=tmp_path) as url:
        tabs = [App(browser, f"{url}/mine") for _ in range(10)]
        for tab in tabs[::2]:
            tab.button("Auto").click()
        for place, tab in enumerate(tabs):
            tab.settle(kernels=3 if place % 2 else 1)
        assert re.fullmatch(r"10 sessions, \d+ jobs, 1 workers", title(f"{url}/held"))
        assert [problem for tab in tabs for problem in tab.problems] == []
        for place, tab in enumerate(tabs):
            tab.button("Auto" if place % 2 else "Undo").click()
            tab.page.wait_for_timeout(20 * place)
            tab.close()
        deadline = time.monotonic() + 60
        while (held := title(f"{url}/held")) != "0 sessions, 0 jobs, 0 workers":
            assert time.monotonic() < deadline, held
            time.sleep(1)


def test_a_login_guards_the_page_and_its_socket(browser, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "users.json").write_text(json.dumps({"ada": "for this test"}))
    options = "--address", "127.0.0.1", "--basic-auth", "users.json"
    env = {"PANEL_COOKIE_SECRET": generate_session_id()}
    with server("panel", "serve", "mine.py", *options, cwd=tmp_path, env=env) as url:

        async def connect():
            token = generate_jwt_token(generate_session_id())
            socket = await websocket_connect(f"ws{url[4:]}/mine/ws", subprotocols=["bokeh", token])
            return await socket.read_message()

        app = App(browser, f"{url}/mine")
        for password in ("wrong", "for this test"):
            expect(app.page).to_have_url(re.compile("/login"))
            app.page.locator("[name=username]").fill("ada")
            app.page.locator("[name=password]").fill(password)
            app.page.locator("[type=submit]").click()
        app.settle(kernels=3)
        app.close()
        with ThreadPoolExecutor() as pool, pytest.raises(HTTPClientError, match=r"30[12]|40[13]"):
            pool.submit(asyncio.run, connect()).result()  # Playwright has this thread's loop.
