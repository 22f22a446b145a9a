"""Throw-away certificates, made with the `openssl` command when a test first asks for them."""

import secrets
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

LOOPBACK = ("DNS:localhost", "IP:127.0.0.1", "IP:::1")
KEY_PASSWORD = "key-password-7Qx2"


class Identity(NamedTuple):
    """PEM files that only their owner can read. The key is in PKCS #8."""

    certificate: Path
    key: Path
    keystore: Path
    """The key and then the certificate, as `ssl.keystore.location` wants them."""
    password: str | None = None

    def settings(self, prefix: str = "") -> dict[str, str]:
        """The settings by which amphour, or Kafka's Java code, shows this identity."""
        settings = {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(self.keystore)}
        if self.password is not None:
            settings["ssl.key.password"] = self.password
        return {prefix + key: value for key, value in settings.items()}

    def librdkafka(self) -> dict[str, str]:
        """The same for confluent-kafka and kcat."""
        settings = {
            "ssl.certificate.location": str(self.certificate),
            "ssl.key.location": str(self.key),
        }
        if self.password is not None:
            settings["ssl.key.password"] = self.password
        return settings


class Authority:
    """Signs certificates. To trust it is to name the file `certificate`."""

    def __init__(self, directory: Path, name: str) -> None:
        directory.mkdir(parents=True)
        self._directory = directory
        self.certificate = directory / "ca.pem"
        self._key = directory / "ca.key"
        extensions = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
        self._sign("ca", f"/CN={name}", extensions, ["-signkey", self._key], None, rsa=False)

    def settings(self, prefix: str = "") -> dict[str, str]:
        """The settings by which amphour, or Kafka's Java code, trusts this authority."""
        return {
            f"{prefix}ssl.truststore.type": "PEM",
            f"{prefix}ssl.truststore.location": str(self.certificate),
        }

    def issue(
        self,
        subject: str,
        hosts: Sequence[str] = (),
        *,
        password: str | None = None,
        rsa: bool = False,
    ) -> Identity:
        """`subject` is as in `/O=Example/CN=alice`, and each host as in `DNS:localhost`."""
        name = secrets.token_hex(4)
        extensions = [
            "basicConstraints=CA:FALSE",
            "extendedKeyUsage=serverAuth,clientAuth",
            "authorityKeyIdentifier=keyid",
            *([f"subjectAltName={','.join(hosts)}"] if hosts else []),
        ]
        signer = ["-CA", self.certificate, "-CAkey", self._key]
        key, certificate = self._sign(name, subject, extensions, signer, password, rsa=rsa)
        keystore = self._directory / f"{name}.keystore.pem"
        keystore.touch(0o600)
        keystore.write_text(key.read_text() + certificate.read_text())
        return Identity(certificate, key, keystore, password)

    def _sign(
        self,
        name: str,
        subject: str,
        extensions: Sequence[str],
        signer: Sequence[object],
        password: str | None,
        *,
        rsa: bool,
    ) -> tuple[Path, Path]:
        key, certificate, listed = (self._directory / f"{name}.{e}" for e in ("key", "pem", "ext"))
        kind = ["RSA"] if rsa else ["EC", "-pkeyopt", "ec_paramgen_curve:P-256"]
        key.touch(0o600)
        key.write_bytes(_openssl("genpkey", "-algorithm", *kind))
        listed.write_text("\n".join(["subjectKeyIdentifier=hash", *extensions]))
        request = _openssl("req", "-new", "-key", key, "-subj", subject)
        serial = ["-set_serial", secrets.randbits(63) + 1]
        sign = ["x509", "-req", "-days", 30, "-extfile", listed, *serial, *signer]
        certificate.write_bytes(_openssl(*sign, stdin=request))
        if password is not None:
            encrypt = ["pkcs8", "-topk8", "-v2", "aes-256-cbc", "-passout", f"pass:{password}"]
            key.write_bytes(_openssl(*encrypt, stdin=key.read_bytes()))
        return key, certificate


class Certificates:
    """The usual cast of a TLS test. `authority` signs all but the untrusted ones."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.authority = Authority(directory / "trusted", "Test authority")
        self.ca = self.authority.certificate

    @cached_property
    def stranger(self) -> Authority:
        """An authority that nobody trusts."""
        return Authority(self._directory / "untrusted", "Another authority")

    @cached_property
    def server(self) -> Identity:
        """For localhost, 127.0.0.1 and ::1."""
        return self.authority.issue("/CN=localhost", LOOPBACK)

    @cached_property
    def encrypted_server(self) -> Identity:
        """The same, with an RSA key that KEY_PASSWORD opens."""
        return self.authority.issue("/CN=localhost", LOOPBACK, password=KEY_PASSWORD, rsa=True)

    @cached_property
    def misnamed_server(self) -> Identity:
        return self.authority.issue("/CN=elsewhere.invalid", ["DNS:elsewhere.invalid"])

    @cached_property
    def untrusted_server(self) -> Identity:
        return self.stranger.issue("/CN=localhost", LOOPBACK)

    @cached_property
    def client(self) -> Identity:
        """Kafka calls it `User:CN=alice,O=Example`."""
        return self.authority.issue("/O=Example/CN=alice")

    @cached_property
    def encrypted_client(self) -> Identity:
        """Also alice, with a key that KEY_PASSWORD opens."""
        return self.authority.issue("/O=Example/CN=alice", password=KEY_PASSWORD)

    @cached_property
    def untrusted_client(self) -> Identity:
        """It claims to be alice."""
        return self.stranger.issue("/O=Example/CN=alice")


def _openssl(*args: object, stdin: bytes = b"") -> bytes:
    command = ["openssl", *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if done.returncode != 0:
        raise ChildProcessError(f"{' '.join(command)} failed:\n{done.stderr.decode()}")
    return done.stdout
