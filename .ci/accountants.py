"""Work each task's privacy statement out again with jax-privacy and dp-accounting.

It fails if hushsum's epsilon is below theirs or over 2% above, or if its correlated noise leaves
over 3% more than the published constants do. Usage: accountants.py HUSHSUM
"""

import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import dp_accounting
import jax
import numpy as np
from jax_privacy.matrix_factorization import buffered_toeplitz, toeplitz

HUSHSUM = Path(sys.argv[1]).resolve()
ORDERS = 1 + np.geomspace(0.05, 500, 40_000)
# McMahan, Xu and Zhang (2024): the decay and the weight of each buffer.
PUBLISHED = [
    [0.9999999999921251, 0.0070314825502323835],
    [0.9944453083640997, 0.10613806907600574],
    [0.8985923474607591, 0.1898159060327625],
    [0.4912001418098778, 0.1966594748073734],
]


def statement(options: str) -> Any:
    command = [str(HUSHSUM), "task", "new", "--model", "model.npz", "--json", *options.split()]
    made = subprocess.run(command, capture_output=True, check=True)
    return json.loads(made.stdout)["safeguards"]["statement"]


def factors(buffers: list[list[float]], rounds: int, spacing: int, turns: int) -> list[float]:
    """The squares of the sensitivity, and of the error in the sums of the rounds so far."""
    if not buffers:
        return [turns, (rounds + 1) / 2]
    decays, weights = zip(*buffers, strict=True)
    column = buffered_toeplitz.BufferedToeplitz.build(decays, weights).toeplitz_coefs(rounds)
    errors = toeplitz.per_query_error(strategy_coef=column)
    return [
        toeplitz.minsep_sensitivity_squared(column, spacing, turns).item(),
        errors.mean().item(),
    ]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    np.savez("model.npz", w=np.zeros(7850, np.float32))
    fleets = ["", *(f"--fleet {fleet} --per-round 100" for fleet in (100, 1000, 6000, 1_000_000))]
    worst, worst_error = 1.0, 0.0
    for rounds, fleet in itertools.product((1, 20, 300), fleets):
        for epsilon, delta, metric in [
            (0.5, 1e-9, ""),
            (2, 1e-5, ""),
            (8, 1e-6, "--metric loss=5"),
        ]:
            promise = f"--epsilon {epsilon} --delta {delta} --max-rounds {rounds}"
            own = statement(f"--norm-bound 1 {promise} {fleet} {metric}")
            pattern = own["rounds"], own["spacing"], own["turns"]
            squared, error = factors(own["buffers"], *pattern)
            rho = squared * (2 * own["bound"] / own["sigma"]) ** 2 / 2
            multiplier = 1 / math.sqrt(2 * (rho + own["rho_of_metrics"] + own["rho_of_questions"]))
            accountant = dp_accounting.rdp.RdpAccountant(ORDERS)
            accountant.compose(dp_accounting.GaussianDpEvent(multiplier))
            ratio = own["epsilon"] / accountant.get_epsilon(delta)
            # Their orders are a grid, and so can miss the best one by a trace.
            if not (1 - 1e-7 <= ratio <= 1.02 and own["epsilon"] <= epsilon):
                sys.exit(f"{ratio} times their epsilon, for {own}")
            worst = max(worst, ratio)
        if fleet:
            best = min(math.prod(factors(buffers, *pattern)) for buffers in (PUBLISHED, []))
            worst_error = max(worst_error, math.sqrt(squared * error / best))
    print(
        f"epsilon is 1 to {worst:.4f} times theirs, and the noise at most {worst_error:.3f} times"
    )
    if worst_error > 1.03:
        sys.exit("the noise is not well chosen")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
