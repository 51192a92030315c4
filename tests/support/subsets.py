"""Hard subset problems, and their answers by enumeration."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.optimize

from dyads._subset.heuristics import local
from dyads._subset.heuristics.local import LocalSearch
from dyads._subset.proofs import deletion, exhaustive
from dyads._subset.proofs import tree as subset_tree
from dyads._subset.proofs.prover import Prover
from dyads._subset.proofs.tree import Tree
from support.matrices import rng


def independent(g, n, p):
    return g.normal(size=(n, p))


def correlated(g, n, p, rho=0.9):
    X = g.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + (1 - rho**2) ** 0.5 * X[:, j]
    return X


def spectra(g, n, p):
    """A few broad peaks under faint noise: neighbours correlate above 0.9999."""
    peaks = np.exp(-((np.linspace(0, 0.2, p) - g.random((4, 1))) ** 2) / 0.3)
    return g.lognormal(size=(n, 4)) @ peaks + 10 ** g.uniform(-7, -3) * g.normal(size=(n, p))


def deficient(g, n, p):
    """Some columns are sums of others."""
    X = correlated(g, n, p, 0.5)
    for j in g.choice(p, p // 4, replace=False):
        X[:, j] = X[:, g.choice(np.delete(np.arange(p), j), 3, replace=False)] @ g.normal(size=3)
    return X


def low_rank(g, n, p):
    return g.normal(size=(n, rank := int(g.integers(2, p)))) @ g.normal(size=(rank, p))


def twins(g, n, p):
    """Pairs whose tiny differences can be the best predictors of all."""
    X = g.normal(size=(n, p))
    for j in range(1, p, 3):
        X[:, j] = X[:, j - 1] + 10 ** g.uniform(-9, -3) * X[:, j]
    return X


def indicators(g, n, p):
    """Zeros and ones, so that there are ties and chance dependencies."""
    return (g.random((n, p)) < 0.3).astype(float)


KINDS = (independent, correlated, spectra, deficient, low_rank, twins, indicators)


def nonnegative_residual(Z, y, kind):
    """SciPy can fit rounding noise with dependent columns, unless that costs a little."""
    m, cost = Z.shape[1], 1e-14 if kind in (twins, spectra) else 1e-9
    return scipy.optimize.nnls(np.r_[Z, cost * np.eye(m)], np.r_[y, np.zeros(m)], maxiter=99 * m)[1]


@dataclass
class Case:
    kind: object
    data: object
    X: np.ndarray  # the predictors, with any dummies
    y: np.ndarray
    k: int
    units: list  # the predictors that enter together
    options: dict = field(default_factory=dict)

    def objectives(self, subsets):
        """By an SVD of each subset's columns; and whether those are independent."""
        objectives, ranks = self.fits(subsets)
        return objectives, ranks == [*map(len, subsets)]

    def fits(self, subsets):
        """The objectives and the ranks."""
        A, (n, p) = np.c_[self.X, self.y], self.X.shape
        weights = self.options.get("weights", np.ones(n))
        weights = weights / weights[weights > 0].mean()
        if self.options.get("intercept", True):
            A = A - A[weights.argmax()]
            A = A - weights @ A / weights.sum()
        ridge = self.options.get("ridge", 0) ** 0.5
        A = np.linalg.qr(np.r_[A * weights[:, None] ** 0.5, ridge * np.eye(p, p + 1)], mode="r")
        y, lengths = A[:, -1], np.linalg.norm(A[:, :-1], axis=0)
        Z = np.c_[A[:, :-1] / np.where(lengths > 0, lengths, 1), 0 * y]  # a zero column pads
        padded = np.full((len(subsets), max(1, *map(len, subsets))), p)
        for row, subset in zip(padded, subsets, strict=True):
            row[: len(subset)] = subset
        U, s, _ = np.linalg.svd(Z.T[padded].mT, full_matrices=False)
        residuals = y - (U @ (y @ U * (s > 1e-13))[..., None])[..., 0]
        if self.options.get("positive"):
            residuals = np.array(
                [[nonnegative_residual(Z[:, row], y, self.kind)] for row in padded]
            )
        return np.sum(residuals**2, axis=1), (s > 1e-13).sum(axis=1)

    def subsets(self, size):
        """All that the options allow."""
        force, exclude = (set(self.options.get(name, ())) for name in ("force", "exclude"))
        units = [kept for unit in self.units if (kept := tuple(set(unit) - exclude))]
        forced = [unit for unit in units if force & set(unit)]
        picks = itertools.combinations([u for u in units if u not in forced], size - len(forced))
        return [tuple(sorted(sum((*forced, *picked), ()))) for picked in picks]


def random_case(seed, *, ridge=None, grouped=None, widest=20):
    g = rng(seed)
    p = int(g.integers(6, widest + 1))
    n = int(g.choice([max(p // 2, 6), p + 1, p + 3, 2 * p, 5 * p]))
    k = int(g.integers(1, p if p <= 12 else 6 if p <= 17 else 5 if p <= 24 else 4))
    kind = KINDS[seed % len(KINDS)]
    data = X = kind(g, n, p)
    # The signal lies along columns, or along their differences, which greedy searches miss.
    sources = X if g.random() < 0.5 else np.diff(X, axis=1)
    signal = (sources / (sources.std(axis=0) + 1e-300))[:, g.choice(p - 1, 3)]
    y = np.clip(signal, -1e6, 1e6) @ g.normal(size=3) + 10 ** g.uniform(-3, 1) * g.normal(size=n)
    options, units = {"n_best": int(g.choice([1, 1, 4]))}, [(j,) for j in range(p)]
    if g.random() < 0.2 if grouped is None else grouped:
        data = pd.DataFrame(X, columns=[f"x{j}" for j in range(p)])
        for name in "abc":
            data[name] = [
                f"{name}{level}" for level in g.permutation(np.arange(n) % g.integers(2, 5))
            ]
            dummies = pd.get_dummies(data[name], drop_first=True).to_numpy(float)
            units.append(tuple(range(X.shape[1], X.shape[1] + dummies.shape[1])))
            X, y = np.c_[X, dummies], y + dummies @ g.normal(size=dummies.shape[1])
        options["group_dummies"] = True
    if g.random() < 0.3 if ridge is None else ridge:
        options["ridge"] = 10 ** g.uniform(-1 if ridge else -8, 2)
    if g.random() < 0.3:
        options["weights"] = g.lognormal(size=n) * (np.arange(n) != 2)
    if g.random() < 0.2:
        options["intercept"] = False
    if g.random() < 0.3:
        first, *others = g.choice(X.shape[1], 3, replace=False).tolist()
        options |= {"force": others[: k - 1], "exclude": [first]}
    return Case(kind, data, X, y, k, units, options)


def check(case, fit):
    """Everything that a fit and its runners-up claim, against enumeration."""
    subsets = case.subsets(fit.k)
    objectives, sound = case.objectives(subsets)
    ranked, ordered = (fit, *fit.runners_up), np.sort(objectives)
    exact = 1e-14 * np.sum(case.y**2)
    # Twins leave the enumeration itself with fewer digits.
    slack = 1e-5 if case.kind in (twins, spectra) else 1e-9
    assert len({tuple(one.support) for one in ranked}) == len(ranked)
    # Copies, constants and subsets with dependent columns are not ranked.
    plain = sound.all() and not any("Left out as" in note for note in fit.notes)
    for rank, one in enumerate(ranked):
        proof, own = one.certificate, case.objectives([one.support])[0][0]
        assert any(set(one.support) <= set(subset) for subset in subsets)
        assert set(case.options.get("force", ())) <= set(one.support)
        assert abs(proof.objective - own) <= max(slack, proof.tolerance / 10) * own + exact
        if rank and not plain:
            continue
        assert proof.lower_bound <= ordered[rank] * (1 + slack) + exact
        if proof.status == "optimal":
            assert proof.objective <= ordered[rank] * (1 + proof.tolerance + slack) + exact
    if fit.certificate.status == "converged":
        units = [set(unit) for unit in case.units]
        held = [unit for unit in units if unit & set(fit.support)]
        near = [sum(not unit & set(subset) for unit in held) == 1 for subset in subsets]
        best = objectives[near].min(initial=np.inf)
        assert fit.certificate.objective <= best * (1 + fit.certificate.tolerance + slack) + exact
    if plain and not any("n_best" in note for note in fit.notes):
        assert len(ranked) == min(case.options.get("n_best", 1), len(subsets))


def weaken(patch, seed):
    """Start from a random subset, so that the proof itself must find the best one."""
    g = rng(seed)

    def any_usable(gain):
        return int(g.choice(np.flatnonzero(gain >= min(gain.max(), 0))))

    patch.setattr(local, "first_best", any_usable)
    for step in ("improve", "restart", "fill", "settle"):
        patch.setattr(LocalSearch, step, lambda *_, **__: None)


def use_trees(patch, seed, *, dual=False, rounds=None):
    """Search even a small problem by branch and bound, in slices, with Ctrl-C after `rounds`."""
    budget, advance, done = rng(seed).choice([100, 3e3, 2e5]), Tree.advance, itertools.count()

    def interrupted(tree, deadline):
        if next(done) == rounds:
            raise KeyboardInterrupt
        advance(tree, deadline)

    patch.setattr(Tree, "advance", interrupted)
    patch.setattr(exhaustive, "is_small", lambda *_: False)
    patch.setattr(subset_tree, "FIRST_BUDGET", budget)
    patch.setattr(subset_tree, "LAST_BUDGET", 10 * budget)
    patch.setattr(subset_tree, "SLICES", 1)
    patch.setattr(deletion, "WORTH_SPLITTING", rng(seed).choice([1e-5, 5e-3]))
    patch.setattr(Prover, "has_dual", lambda *_: dual)
    if dual:
        patch.setattr(Prover, "unbounded_seconds", lambda *_: np.inf)
