"""Ed25519 and P-256 keys. `cryptography` reads PEM and does P-256; libsodium does Ed25519."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from nacl import bindings as sodium
from nacl.exceptions import BadSignatureError

from oag_forensics._util.files import StrPath, new_file, read_bytes
from oag_forensics.errors import InputError
from oag_forensics.ledger.canonical import digest_of

Algorithm = Literal["ed25519", "p256"]
_ECDSA = ec.ECDSA(hashes.SHA256())
_P256_BYTES = 32
_KEY_INFO = PublicFormat.SubjectPublicKeyInfo


class PublicKey:
    """A public key, read from PEM text."""

    def __init__(self, pem: str) -> None:
        if "PRIVATE KEY" in pem:
            raise ValueError("this is a private key; a keyring holds only public keys")
        try:
            key = serialization.load_pem_public_key(pem.strip().encode())
        except (ValueError, UnsupportedAlgorithm):
            raise ValueError("not a PEM public key (-----BEGIN PUBLIC KEY-----)") from None
        if isinstance(key, ed25519.Ed25519PublicKey):
            self.algorithm, self.raw = "ed25519", key.public_bytes_raw()
        elif isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
            self.algorithm, self.raw, self._p256 = "p256", b"", key
        else:
            raise ValueError("only Ed25519 and P-256 keys are supported")
        self.pem = key.public_bytes(Encoding.PEM, _KEY_INFO).decode()
        self.fingerprint = digest_of(key.public_bytes(Encoding.DER, _KEY_INFO))

    @classmethod
    def from_ed25519(cls, raw: bytes) -> Self:
        key = ed25519.Ed25519PublicKey.from_public_bytes(raw)
        return cls(key.public_bytes(Encoding.PEM, _KEY_INFO).decode())

    def __reduce__(self) -> tuple[Any, ...]:
        return PublicKey, (self.pem,)

    def verifies(self, message: bytes, signature: bytes) -> bool:
        if self.algorithm == "p256":
            return self._verifies_p256(message, signature)
        # libsodium takes the two joined, so a wrong length would move the boundary between them.
        if len(signature) != sodium.crypto_sign_BYTES:
            return False
        try:
            sodium.crypto_sign_open(signature + message, self.raw)
        except BadSignatureError:
            return False
        return True

    def _verifies_p256(self, message: bytes, signature: bytes) -> bool:
        """The signature is in DER, or is r followed by s, as WebCrypto and JOSE write it."""
        readings = [signature]
        if len(signature) == 2 * _P256_BYTES:  # a DER signature can have this length too
            r, s = int.from_bytes(signature[:_P256_BYTES]), int.from_bytes(signature[_P256_BYTES:])
            readings.insert(0, encode_dss_signature(r, s))
        for der in readings:
            with suppress(InvalidSignature):
                self._p256.verify(der, message, _ECDSA)
                return True
        return False


class SigningKey:
    """A private key, made by `generate` or `load`. Its id, role and dates are set in the keyring.

    Attributes:
        public: The public key. `public.pem` is the text that goes into a keyring.
    """

    def __init__(self, private: ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey) -> None:
        self._private = private
        self.public = PublicKey(private.public_key().public_bytes(Encoding.PEM, _KEY_INFO).decode())
        if isinstance(private, ed25519.Ed25519PrivateKey):
            _, self._secret = sodium.crypto_sign_seed_keypair(private.private_bytes_raw())

    @classmethod
    def generate(cls, algorithm: Algorithm = "ed25519") -> Self:
        """Make a new key. Raises `InputError` unless `algorithm` is "ed25519" or "p256"."""
        match algorithm:
            case "ed25519":
                return cls(ed25519.Ed25519PrivateKey.generate())
            case "p256":
                return cls(ec.generate_private_key(ec.SECP256R1()))
        raise InputError(f"the algorithm must be 'ed25519' or 'p256', not {algorithm!r}")

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a PEM file. Raises `InputError` unless it is an unencrypted Ed25519 or P-256 key."""
        pem = read_bytes(Path(path).expanduser(), "private key")
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            private = serialization.load_pem_private_key(pem, password=None)
            if isinstance(private, ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey):
                return cls(private)
        raise InputError(f"{path} is not an unencrypted Ed25519 or P-256 private key in PEM form")

    def save(self, path: StrPath) -> None:
        """Write the key, unencrypted, to the new file `path`, which only its owner can read.

        Raises:
            InputError: The file exists already, or cannot be created.
        """
        pem = self._private.private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        with new_file(Path(path).expanduser(), mode=0o600) as file:
            file.write(pem)

    def sign(self, message: bytes) -> bytes:
        """The signature of `message`. A P-256 signature is in DER."""
        if isinstance(self._private, ec.EllipticCurvePrivateKey):
            return self._private.sign(message, _ECDSA)
        return sodium.crypto_sign(message, self._secret)[: sodium.crypto_sign_BYTES]
