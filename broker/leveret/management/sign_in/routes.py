"""All that signing in adds to a listener."""

from pathlib import Path

from aiohttp import web

from leveret.management.sign_in.doors import Doors
from leveret.management.sign_in.flow import CALLBACK
from leveret.management.sign_in.steps import SignInSteps
from leveret.operations.host import Host


class SignIn:
    def __init__(self, host: Host, index: Path) -> None:
        steps, doors = SignInSteps(host), Doors(host.config.logins.sign_in, index)
        self.close = steps.close
        self.routes = [
            web.get("/", doors.index),
            web.get("/login", doors.login),
            web.post("/login", doors.login),
            web.get(f"/{CALLBACK}", doors.after_login),
            web.get("/js/oidc-oauth/logout-callback.html", doors.after_logout),
            web.post("/api/page/sign-in/{step}", steps.take),
        ]
