"""The flags of `dyads svd` that no other command has."""

import numpy as np
from numpy.testing import assert_allclose

import dyads
from support.commands import command


def test_smallest_and_start(tmp_path):
    A = np.random.default_rng(0).normal(size=(60, 40))
    np.save(file := tmp_path / "a.npy", A)
    dyads.save(dyads.svd(A, 2), model := tmp_path / "model.npz")
    s = np.linalg.svdvals(A)
    for flags, values in (
        (["--smallest"], s[-2:]),
        (["--start", model, "--method=lanczos"], s[:2]),
    ):
        assert_allclose(command("svd", file, "-k", 2, *flags)["s"], values)
