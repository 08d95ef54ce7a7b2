"""An issuer that also logs people in, by the authorization code flow with PKCE. It is strict."""

import base64
import hashlib
import html
import secrets
from urllib.parse import urlencode

from conformance.logins.issuer import EVERYTHING, Issuer, scopes

CLIENT = "page"
CALLBACK = "js/oidc-oauth/login-callback.html"


def _refusal(code, description=""):
    return 400, {}, {"error": code, "error_description": description}


def _redirect(url, **query):
    return 302, {"Location": f"{url}?{urlencode(query)}" if query else url}, ""


class Provider(Issuer):
    """Whoever comes is logged in with `claims`, or refused if there are none."""

    def __init__(self, key=None, client_secret=None):
        super().__init__(key)
        self.client_secret = client_secret
        self.homes = []  # The pages that are registered, each with its final slash.
        self.codes = {}
        self.refresh_tokens = {}
        self.id_tokens = set()
        self.reset()
        self.page_settings = (
            f"management.oauth_enabled = true\nmanagement.oauth_client_id = {CLIENT}\n"
            + (f"management.oauth_client_secret = {client_secret}\n" if client_secret else "")
        )

    def reset(self):
        self.claims = {"sub": "ann", "scope": EVERYTHING + scopes("tag:administrator")}
        self.lifetime = 3600
        self.logouts = 0
        self.asked.clear()
        self.routes |= {
            "/.well-known/openid-configuration": self.discovery,
            "/authorize": self.authorize,
            "/token": self.token,
            "/logout": self.end_session,
            "/portal": self.portal,
        }

    def asked_at(self, path):
        return [each.parameters for each in self.asked if each.path == path]

    def discovery(self, request):
        return super().discovery(request) | {
            "end_session_endpoint": f"{self.url}/logout",
            "authorization_response_iss_parameter_supported": True,
        }

    def authorize(self, request):
        asked = request.parameters
        back = asked.get("redirect_uri")
        if asked.get("client_id") != CLIENT or back not in [h + CALLBACK for h in self.homes]:
            return _refusal("invalid_request", "unknown client or redirect_uri")
        echo = {"state": asked["state"], "iss": self.url}
        if (asked.get("response_type"), asked.get("code_challenge_method")) != ("code", "S256"):
            return _redirect(back, error="invalid_request", **echo)
        if not self.claims:
            return _redirect(back, error="access_denied", error_description="<b>No</b>", **echo)
        code = secrets.token_urlsafe()
        self.codes[code] = back, asked["code_challenge"], self.claims
        return _redirect(back, code=code, **echo)

    def token(self, request):
        form = request.parameters
        client = request.method, form.get("client_id"), form.get("client_secret")
        if client != ("POST", CLIENT, self.client_secret):
            return _refusal("invalid_client")
        if form.get("grant_type") == "refresh_token":
            claims = self.refresh_tokens.pop(given := form.get("refresh_token"), None)
            return self._grant(claims) if claims else _refusal("invalid_grant", f"not {given}")
        if form.get("grant_type") != "authorization_code":
            return _refusal("unsupported_grant_type")
        back, challenge, claims = self.codes.pop(form.get("code"), (None, None, None))
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if (form.get("redirect_uri"), proof) != (back, challenge):
            return _refusal("invalid_grant", "wrong code, redirect_uri or verifier")
        return self._grant(claims)

    def _grant(self, claims):
        refresh_token = secrets.token_urlsafe()
        self.refresh_tokens[refresh_token] = claims
        self.id_tokens.add(id_token := self.mint(aud=CLIENT, sub=claims["sub"], scope=None))
        return {
            "token_type": "Bearer",
            "access_token": self.mint(self.lifetime, jti=secrets.token_hex(8), **claims),
            "expires_in": self.lifetime,
            "refresh_token": refresh_token,
            "id_token": id_token,
        }

    def end_session(self, request):
        home = request.parameters.get("post_logout_redirect_uri")
        if home not in self.homes or request.parameters.get("id_token_hint") not in self.id_tokens:
            return _refusal("invalid_request")
        self.logouts += 1
        return _redirect(home)

    def portal(self, request):
        """A page that begins a login itself, at the latest home."""
        token = self.mint(self.lifetime, **self.claims)
        form = f"""<form method="post" action="{html.escape(self.homes[-1])}login">
            <input type="hidden" name="access_token" value="{token}"><button>Broker</button>"""
        # By default a browser would not tell a plain-HTTP broker whose form it is.
        return 200, {"Content-Type": "text/html", "Referrer-Policy": "origin"}, form
