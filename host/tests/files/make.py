"""Write this folder's files with NumPy, PyTorch and safetensors, as their users would."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

HERE = Path(__file__).parent
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def main():
    cube = np.arange(24).reshape(2, 3, 4)
    arrays = {code: cube.astype(code) for code in TYPES}
    arrays |= {
        "big_endian": cube.astype(">f4"),
        "fortran": np.asfortranarray(cube.astype("f4")),
        "fortran/big_endian ü": np.asfortranarray(cube.astype(">i2")),
        "bool": cube % 2 == 1,
        "scalar": np.int64(-7),
        "empty": np.zeros((0, 3), "f4"),
    }
    np.savez(HERE / "stored.npz", **arrays)
    np.savez_compressed(HERE / "deflated.npz", **arrays)
    np.save(HERE / "transposed.npy", np.arange(6.0).reshape(2, 3).T)
    with open(HERE / "version3.npy", "wb") as file:
        np.lib.format.write_array(file, np.array([0.5, -2], "f2"), version=(3, 0))

    np.save(HERE / "dict.npy", {"w": np.zeros(1)})
    np.save(HERE / "structured.npy", np.zeros(1, [("x", "f4")]))
    np.savez(HERE / "complex.npz", z=np.zeros(1, "c8"))

    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    torch.nn.init.constant_(model[0].weight, 0.1)
    torch.nn.init.constant_(model[0].bias, -3)
    model[1].num_batches_tracked += 100
    model[0].to(torch.bfloat16)
    model[1].to(torch.float16)
    save_file(model.state_dict(), HERE / "torch.safetensors", metadata={"format": "pt"})
    torch.save(model.state_dict(), HERE / "torch.pt")
    torch.save(model, HERE / "module.pt")
    tied = torch.ones(2)
    torch.save({"a": tied, "b": tied, "optimizer": {"step": torch.ones(1)}}, HERE / "nested.pt")


if __name__ == "__main__":
    main()
