"""How cases were sampled: in groups that are reported separately, and in clusters of correlated cases."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from oryxnb._stats.intervals import Codes, Design, Floats, Mask, totals

_ROUNDING = 1e-12


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The group and the cluster of each case. Methods take an array over cases and give one over groups.

    Attributes:
        groups: The index of each case's slice, or all zeros for the whole set.
        clusters: None where cases are independent.
    """

    groups: Codes
    n_groups: int
    clusters: Codes | None = None

    @classmethod
    def whole(cls, cases: int, clusters: Codes | None = None) -> "Sampling":
        """Put every case in one group."""
        return cls(groups=np.zeros(cases, dtype=np.intp), n_groups=1, clusters=clusters)

    def grouped(self, groups: Codes, n_groups: int) -> "Sampling":
        """Return the same cases in different groups."""
        sliced = Sampling(groups=groups, n_groups=n_groups, clusters=self.clusters)
        if self.clusters is not None and len(sliced._units[1]) == n_groups:
            # Each group is one cluster, so its statistic describes that cluster and not a population of clusters.
            return Sampling(groups=groups, n_groups=n_groups)
        return sliced

    @cached_property
    def _units(self) -> tuple[Codes, Codes]:
        """The independent unit that each case is in, and the group of each unit."""
        if self.clusters is None:
            return np.arange(len(self.groups)), self.groups
        keys, units = np.unique(self.clusters * self.n_groups + self.groups, return_inverse=True)
        return units, keys % self.n_groups

    def _by_unit(self, values: Floats | Mask) -> Floats:
        units, groups = self._units
        return totals(units, len(groups), values)

    def totals(self, values: Floats | Mask) -> Floats:
        """Return the sum in each group."""
        return totals(self.groups, self.n_groups, values)

    def units(self, present: Mask) -> Floats:
        """Count the independent units (clusters, or else cases) that have a `present` case."""
        return totals(self._units[1], self.n_groups, self._by_unit(present) > 0)

    def products(self, first: Floats, second: Floats) -> Floats:
        """Return the sum over independent units of the product of their two totals."""
        return totals(self._units[1], self.n_groups, self._by_unit(first) * self._by_unit(second))

    @np.errstate(invalid="ignore", divide="ignore")
    def design(self, residuals: Floats, weights: Floats) -> Design | None:
        """Compute the design effect of clustering from each case's residual. An excluded case has zeros.

        The effect lies between 1, for independent cases, and what it would be if each cluster were one case.
        """
        if self.clusters is None:
            return None
        total_weight, groups = self.totals(weights), self._units[1]
        # A cluster pulls the estimate towards itself, so its residual runs small by its share of the whole.
        other_share = 1 - self._by_unit(weights) / total_weight[groups]
        unbiased = np.where(other_share > _ROUNDING, self._by_unit(residuals) ** 2 / other_share, 0.0)
        independent, clustered = self.totals(residuals**2), totals(groups, self.n_groups, unbiased)
        max_effect = self.products(weights, weights) / self.totals(weights**2)
        # Cases that are all alike say nothing of how they vary, so the worst is assumed.
        effect = np.where(independent > 0, np.clip(clustered / independent, 1, max_effect), max_effect)
        # Kish's effective count: small clusters beside a few large ones add little information about the spread.
        clusters = total_weight**2 / self.products(weights, weights)
        return Design(effect=effect, dof=np.where(self.units(weights > 0) > 1, clusters - 1, 0.0))


def _log_choose(n: int, k: Floats | int) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def excess_p(wrong_in_group: int, group: int, wrong: int, total: int) -> float:
    """Return Fisher's exact one-sided p: the chance that a group of this size has at least this many failures."""
    at_least = np.arange(wrong_in_group, min(group, wrong) + 1, dtype=np.float64)
    ways = _log_choose(wrong, at_least) + _log_choose(total - wrong, group - at_least)
    return min(float(np.exp(ways - _log_choose(total, group)).sum()), 1.0)
