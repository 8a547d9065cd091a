"""Secure aggregation for federated learning: servers sum updates that none of them can see.

- `average` takes the mean of models through one real round, in this process.
- `local` starts real servers on this machine, and `connect` uses those of a deployment.
  A `Client` takes part in either.
- `secret`, `Session` and `infer` compute on shares, and `Session.module` trains on them.
- `load` and `save` read and write tensors.
- `hushsum.flower` secures a Flower app, and `hushsum.paillier` encrypts single numbers.
"""

from hushsum import _native
from hushsum._averaging import average
from hushsum._client import Client, Round
from hushsum._errors import (
    DamagedError,
    Error,
    HushsumWarning,
    InputError,
    MachineError,
    OptionsError,
    RefusedError,
    UnavailableError,
)
from hushsum._files import load, save
from hushsum._fleet import Fleet, connect
from hushsum._inference import infer
from hushsum._local import LocalFleet, local
from hushsum._models import Record, trainable
from hushsum._secrets import Secret, secret
from hushsum._sessions import Session, deal, write_session
from hushsum._training import FedAdam, FedAvg, FedAvgM, Outcome, Training

__version__ = _native.VERSION

__all__ = [
    "Client",
    "DamagedError",
    "Error",
    "FedAdam",
    "FedAvg",
    "FedAvgM",
    "Fleet",
    "HushsumWarning",
    "InputError",
    "LocalFleet",
    "MachineError",
    "OptionsError",
    "Outcome",
    "Record",
    "RefusedError",
    "Round",
    "Secret",
    "Session",
    "Training",
    "UnavailableError",
    "average",
    "connect",
    "deal",
    "infer",
    "load",
    "local",
    "save",
    "secret",
    "trainable",
    "write_session",
]
