"""A proxy on loopback that tunnels to the test's own servers, and to no others."""

import base64
import select
import socket

from tests.support.file_server import FileServer, Handler


class _Tunnel(Handler):
    def do_CONNECT(self):
        proxy = self.server
        proxy.tunnels.append(self.path)
        login = proxy.login and "Basic " + base64.b64encode(proxy.login.encode()).decode()
        if login and self.headers.get("Proxy-Authorization") != login:
            return self.answer(407, {"Proxy-Authenticate": 'Basic realm="office"'})
        if self.path not in proxy.allowed:
            return self.answer(403, {})
        with socket.create_connection(proxy.allowed[self.path]) as server:
            self.answer(200, {})
            other = {server: self.connection, self.connection: server}
            while True:
                for side in select.select(other, [], [])[0]:
                    if not (data := side.recv(1 << 16)):
                        return None
                    other[side].sendall(data)


class Proxy(FileServer):
    def __init__(self, *servers, certificate=None):
        super().__init__(_Tunnel, certificate)
        self.allowed = {"{}:{}".format(*s.server_address): s.server_address for s in servers}
        self.login = None  # or USER:PASSWORD
        self.tunnels = []  # each HOST:PORT that was asked for
