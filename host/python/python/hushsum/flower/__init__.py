"""Secure aggregation for a Flower app on the Message API.

    app = ClientApp(mods=[hushsum_mod])  # in the ClientApp
    strategy = SecureStrategy(FedAvg())  # in the ServerApp

The server then learns only weighted means, in training and in evaluation. It needs no second
operator: three of the nodes help it to take the masks off.
"""

from hushsum.flower._mod import hushsum_mod
from hushsum.flower._strategy import SecureStrategy

__all__ = ["SecureStrategy", "hushsum_mod"]
