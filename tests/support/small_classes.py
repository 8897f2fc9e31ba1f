"""Datasets with a class of few distinct rows, and the reward that used to expose them."""

import torch

from smallfm import from_arrays
from smallfm.rewards.bumps import Bumps

COMMON_ROW_COUNT = 60


def create_data_with_rare_class(dim, distinct_count=1, copy_count=1, noise_std=0):
    generator = torch.Generator().manual_seed(0)
    common = torch.randn(COMMON_ROW_COUNT, dim, generator=generator)
    rare = torch.randn(distinct_count, dim, generator=generator).repeat(copy_count, 1)
    rare += noise_std * torch.randn(rare.shape, generator=generator)
    return from_arrays(torch.cat([common, rare]), ["common"] * len(common) + ["rare"] * len(rare))


def compute_legacy_bumps(data, sign=1):
    """The default reward of earlier versions. An eigenvector's `sign` depends on the platform."""
    bumps = []
    for rows in map(data.select_points, data.all_labels[:-1] or [None]):
        variances, directions = torch.linalg.eigh(torch.atleast_2d(rows.T.cov(correction=0)))
        offset = sign * 1.5 * variances[-1].clamp(min=0).sqrt() * directions[:, -1]
        centre = [round(x, 1) for x in (rows.mean(dim=0) + offset).tolist()]
        width = round(max(0.7 * float(variances.sum()) ** 0.5, 0.14), 1)
        bumps.append((*centre, *[width] * data.dim, 1.0))
    return Bumps(tuple(bumps))
