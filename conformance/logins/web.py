"""The web server under the judge and the issuer."""

from http.server import ThreadingHTTPServer


class QuietServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, address):
        """A broker that has given up, or does not trust the certificate, has hung up."""
