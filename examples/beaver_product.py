"""Two processes multiply matrices that neither shows the other. A third deals the Beaver triple."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import hushsum
import numpy as np
from numpy.typing import NDArray


def party(config: Path, key: Path, own: NDArray[np.float64]) -> object:
    with hushsum.Session(config, key) as session:
        a, b = session.secret(own, owner=0), session.secret(own, owner=1)
        return (a @ b).reveal(to=0)


if __name__ == "__main__":
    matrices = np.random.default_rng(0).normal(size=(2, 3, 3))
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(3) as pool:
        config, keys, dealer = hushsum.write_session(folder, parties=2)
        dealing = pool.submit(hushsum.deal, config, dealer)
        product, nothing = pool.map(party, [config] * 2, keys, matrices)
        dealing.result()

    print(f"party 0 gets\n{product}\nand party 1 gets {nothing}")
    assert np.allclose(np.asarray(product), matrices[0] @ matrices[1]) and nothing is None
