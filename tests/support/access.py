"""Token files and certificates for tests."""

import trustme

from checkpointd_server.api.tokens import issue


def add_token(path, name, tenant="default", access="write"):
    token, line = issue(name, tenant, access)
    with path.open("a") as file:
        print(line, file=file)
    return token


class Authority:
    """Writes ca.pem, server.pem, server.key, client.pem and client.key into a folder."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.ca = folder, folder / "ca.pem"
        self.authority = authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        for role, names in (("server", ["127.0.0.1", "localhost"]), ("client", ["worker.test"])):
            issued = authority.issue_cert(*names)
            issued.cert_chain_pems[0].write_to_path(folder / f"{role}.pem")
            issued.private_key_pem.write_to_path(folder / f"{role}.key")
        self.server_flags = ["--tls-cert", str(folder / "server.pem"), "--tls-key", str(folder / "server.key")]
        self.client_options = {"tls_cert": folder / "client.pem", "tls_key": folder / "client.key"}

    def renew(self, **dates):
        """Replaces the server's certificate and key. It takes `not_before` and `not_after`."""
        issued = self.authority.issue_cert("127.0.0.1", "localhost", **dates)
        issued.cert_chain_pems[0].write_to_path(self.folder / "server.pem")
        issued.private_key_pem.write_to_path(self.folder / "server.key")
