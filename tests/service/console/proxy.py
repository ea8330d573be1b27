"""A proxy that ends TLS, and hands requests to its servers in turn."""

import http.client
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        added = {"X-Forwarded-Proto": "https", "X-Forwarded-For": self.client_address[0]}
        with closing(http.client.HTTPConnection(next(self.server.turns))) as server:
            server.request(self.command, self.path, body, dict(self.headers) | added)
            reply = server.getresponse()
            self.send_response_only(reply.status)
            for name, value in (*reply.getheaders(), ("Connection", "close")):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.read())

    def do_POST(self):
        self.do_GET()


@contextmanager
def proxying(urls, folder):
    """Its own URL. Its certificate is signed by itself."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, True, do_handshake_on_connect=False)
        # Chromium drops each connection once, before it accepts the certificate.
        proxy.handle_error = lambda *_: None
        proxy.turns = cycle(url.removeprefix("http://") for url in urls)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
