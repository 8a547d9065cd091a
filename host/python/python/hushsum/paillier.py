"""Paillier's encryption of single numbers, in the formats of python-paillier.

    key = PrivateKey()
    total = key.public.encrypt(1.5) + key.public.encrypt(-4)
    key.decrypt(total)  # -2.5

Each number takes a ciphertext of its own. For whole models, give `scheme="paillier"` to
`hushsum.average` or `hushsum.local`, which pack many values into each.
"""

from hushsum._native import EncryptedNumber, PrivateKey, PublicKey

__all__ = ["EncryptedNumber", "PrivateKey", "PublicKey"]
