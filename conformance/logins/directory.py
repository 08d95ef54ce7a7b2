"""Runs OpenLDAP's slapd on free loopback ports, with a small company in it."""

import base64
import contextlib
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import trustme

from conformance.process import free_port

SLAPD = Path("/usr/sbin/slapd")
START_SECONDS = 30
BASE = "dc=example,dc=com"
PEOPLE, GROUPS, VHOSTS = (f"ou={name},{BASE}" for name in ("people", "groups", "vhosts"))
SERVICE = f"cn=service,{BASE}"
PASSWORD = "open sesame"
# Normalisation would change it.
ODD_PASSWORD = "\N{LATIN SMALL LIGATURE FI}\N{NO-BREAK SPACE}\N{SOFT HYPHEN}é"

# Like Active Directory, it says yes to a name with an empty password.
_CONFIG = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCACertificateFile {folder}/authority.pem
TLSCertificateFile {folder}/server.pem
TLSCertificateKeyFile {folder}/server.pem
TLSVerifyClient {clients}
database mdb
dbnosync
suffix {base}
directory {folder}
access to attrs=userPassword by * auth
access to dn.base="cn=private,{groups}" by users read by * none
access to * by * read
"""


def _person(name, below=PEOPLE, password=PASSWORD, **more):
    escaped = name.replace(",", "\\,").replace("+", "\\+")
    fields = {"objectClass": "inetOrgPerson", "cn": name, "sn": name, "userPassword": password}
    return f"cn={escaped},{below}", fields | more


def _unit(name, below=BASE):
    return f"ou={name},{below}", {"objectClass": "organizationalUnit", "ou": name}


def _group(name, people=(), groups=(), below=GROUPS, **more):
    members = [_person(each)[0] for each in people] + [f"cn={each},{GROUPS}" for each in groups]
    fields = {"objectClass": "groupOfNames", "cn": name, "member": members}
    return _person(name, below)[0], fields | more


_ENTRIES = [
    (BASE, {"objectClass": ["dcObject", "organization"], "dc": "example", "o": "Example"}),
    *(_unit(name) for name in ("people", "groups", "vhosts")),
    *(_unit(name, VHOSTS) for name in ("/", "shop")),
    _unit("former", PEOPLE),
    _unit("deep", GROUPS),
    _person("service", BASE),
    _person("alice", uid="al", mail="al@example.com", description=["^red", "^green"], l=["a", "b"]),
    _person("bob", uid="bo", mail="bo@example.com", description="^blue", l="a"),
    _person("carol", uid="twin"),
    _person("dave", uid="twin"),
    _person("erin", f"ou=former,{PEOPLE}", uid="er"),
    _person("zoë", password=ODD_PASSWORD, uid="zoë"),
    _person("Smith, J+J", uid="smith"),
    _person("a.c"),
    _group("admins", ["alice"], owner=f"cn=bob,{PEOPLE}"),
    _group("private", ["alice"]),
    _group("shop-users", ["alice", "bob", "zoë", "Smith, J+J"]),
    _group("team", ["bob"], ["company"]),  # These three are a circle.
    _group("division", [], ["team"]),
    _group("company", ["carol"], ["division"]),
    _group("sales, east", [], ["team"]),
    _group("cellar", [], ["team"], f"ou=deep,{GROUPS}"),
    (
        f"ou=abroad,{BASE}",
        {
            "objectClass": ["referral", "extensibleObject"],
            "ou": "abroad",
            "ref": f"ldap://127.0.0.1:{{port}}/{GROUPS}",
        },
    ),
]


def _ldif(port):
    for dn, fields in _ENTRIES:
        for name, values in {"dn": dn, **fields}.items():
            for value in [values] if isinstance(values, str) else values:
                yield f"{name}:: {base64.b64encode(value.format(port=port).encode()).decode()}\n"
        yield "\n"


@contextlib.contextmanager
def dead_server(port):
    """Holds the port on a second loopback address, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.2", port))
        yield


class Directory:
    """It keeps its ports over a `stop` and a `start`. Its certificate is for `names`."""

    def __init__(self, names=("127.0.0.1", "localhost"), wants_certificate=False):
        self.port, self.tls_port = free_port(), free_port()
        self.settings = f"auth_ldap.servers.1 = 127.0.0.1\nauth_ldap.port = {self.port}\n"
        self.authority = trustme.CA()
        self._folder = tempfile.TemporaryDirectory()
        folder = self.folder = Path(self._folder.name)
        self.authority_file = folder / "authority.pem"
        self.authority.cert_pem.write_to_path(self.authority_file)
        self.issue("server", *names)
        clients = "demand" if wants_certificate else "never"
        config = _CONFIG.format(folder=folder, base=BASE, groups=GROUPS, clients=clients)
        (folder / "slapd.conf").write_text(config)
        self._options = ["-f", folder / "slapd.conf"]

    def issue(self, name, *hosts):
        """Returns a file with a key and a certificate, whose common name is `name`."""
        file = self.folder / f"{name}.pem"
        issued = self.authority.issue_cert(*hosts or ["example.com"], common_name=name)
        issued.private_key_and_cert_chain_pem.write_to_path(file)
        return file

    def __enter__(self):
        entries = "".join(_ldif(self.port))
        subprocess.run([SLAPD, "-Tadd", "-q", *self._options], input=entries, text=True, check=True)
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        self._folder.cleanup()

    def start(self):
        urls = f"ldap://127.0.0.1:{self.port} ldaps://127.0.0.1:{self.tls_port}"
        self.process = subprocess.Popen([SLAPD, "-d0", *self._options, "-h", urls])
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.005)
        self.stop()
        raise RuntimeError("slapd has not started")

    def stop(self):
        self.process.kill()
        self.process.wait()
