"""A web service for the HTTP back end. It remembers what it was asked."""

import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from conformance.logins.web import QuietServer

SUBJECTS = ("user", "vhost", "resource", "topic")


def usual_rule(subject, asked):
    """The password is "right", a name holds its tags, and whatever says "secret" is denied."""
    if subject == "user":
        tags = asked["username"].split("+")[1:]
        return " ".join(["allow", *tags]) if asked.get("password") == "right" else "deny"
    named = [asked.get(name, "") for name in ("vhost", "name", "routing_key")]
    return "deny" if any("secret" in each for each in named) else "allow"


class Judge:
    """`rule` gives the body, or a status and a body. It has its own thread, so it may wait."""

    def __init__(self, rule=usual_rule, tls=None):
        self.rule = rule
        self.asked = []
        judge = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            wbufsize = -1

            def do_GET(self):
                self._answer(urlsplit(self.path).query)

            def do_POST(self):
                self._answer(self.rfile.read(int(self.headers["Content-Length"])).decode())

            def _answer(self, query):
                subject = urlsplit(self.path).path.strip("/")
                parameters = dict(parse_qsl(query, keep_blank_values=True))
                judge.asked.append((self.command, subject, parameters))
                answer = judge.rule(subject, parameters)
                status, body = answer if isinstance(answer, tuple) else (200, answer)
                self.send_response(status)
                self.send_header("Content-Length", str(len(body.encode())))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *arguments):
                pass

        self._server = QuietServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        url = f"{'https://localhost' if tls else 'http://127.0.0.1'}:{self._server.server_port}"
        self.settings = "".join(f"auth_http.{each}_path = {url}/{each}\n" for each in SUBJECTS)

    def take_asked(self):
        asked, self.asked = self.asked, []
        return asked

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
