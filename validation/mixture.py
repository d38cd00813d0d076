"""A reference for LGE registration: the multivariate mixture model that GeoMo-Net's authors take from Zhuang (2018).

At each place of a common space an atlas gives the prior of each tissue, and each image's intensity is a Gaussian
mixture for that tissue. EM steps for the mixtures alternate with steps on the transforms, which raise the same
likelihood. It is written from that outline, and is not the author's code. It reads the LGE's intensities and none of
its outlines; the common space is the LGE's pixels.
"""

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn.functional import grid_sample

from twin.training.synthetic.lge import tissues_at

TISSUES = ((0,), (1, 3), (2, 5))  # chest, blood and muscle
PARTS = 3  # Gaussians for each tissue in each image
VOXEL, BLURS = 2.0, (4.0, 2.0, 1.2)  # mm, of the atlas from coarse to fine
SPREADS = (np.radians([3, 3, 4]), 6.0, 4.0)  # the product's priors: on the turn, the stack's shift and each slice's


def sampler(volumes, origin, steps):
    """From (point, 3) positions to (point, channel) values of (channel, slice, row, column) volumes."""
    matrix = torch.tensor(np.linalg.inv(steps) * 2 / (np.array(volumes.shape[1:]) - 1)).float()
    volumes, origin = torch.tensor(volumes[None]).float(), torch.tensor(origin).float()

    def sample(points):
        grid = ((points - origin) @ matrix - 1).flip(1)[None, None, None]
        return grid_sample(volumes, grid, padding_mode="border", align_corners=True)[0, :, 0, 0].T

    return sample


class Mixtures:
    """Of one image."""

    def __init__(self, values, priors):
        self.floor = (0.05 * values.std()) ** 2
        self.fit(values, priors[..., None].expand(-1, -1, PARTS))
        self.means += self.variances.sqrt() * torch.linspace(-1, 1, PARTS)

    def fit(self, values, shares):
        totals = shares.sum(dim=0) + 1e-6
        self.weights = totals / totals.sum(dim=1, keepdim=True)
        self.means = (shares * values[:, None, None]).sum(dim=0) / totals
        self.variances = (shares * (values[:, None, None] - self.means) ** 2).sum(dim=0) / totals + self.floor

    def densities(self, values):
        """(point, tissue, part)"""
        exponent = -0.5 * (values[:, None, None] - self.means) ** 2 / self.variances
        return self.weights * exponent.exp() / self.variances.sqrt() + 1e-12


def register(slab, heart, cine):
    """The slab, moved. `heart` is the twin's (vertex, 3) surface in the LGE's phase, and `cine` a sampler of it."""
    low = heart.min(axis=0) - 20
    shape = ((heart.max(axis=0) + 20 - low) / VOXEL).astype(int)
    tissues = tissues_at(heart, np.zeros(len(heart)), low + VOXEL * np.indices(shape).reshape(3, -1).T).reshape(shape)
    sharp = np.array([np.isin(tissues, kinds) for kinds in TISSUES], np.float32)
    blurred = [ndimage.gaussian_filter(sharp, blur / VOXEL, axes=(1, 2, 3)) for blur in BLURS]
    atlases = [sampler(0.01 + volumes, low, VOXEL * np.eye(3)) for volumes in blurred]
    pixels = np.indices(slab.image.shape[1:], float).transpose(1, 2, 0)[::2, ::2]
    points = torch.tensor(np.array([plane.points(pixels) for plane in slab.planes])).float()
    near = atlases[0](points.reshape(-1, 3))[:, 0].reshape(points.shape[:3]) < 0.995
    points, slices, values = points[near], near.nonzero()[:, 0], torch.tensor(slab.image[:, ::2, ::2])[near]
    centre, axes, count = points.mean(dim=0), torch.tensor(slab.axes).float(), len(slab.planes)
    spreads = torch.tensor(np.r_[SPREADS[0], 3 * [SPREADS[1]], 2 * count * [SPREADS[2]]]).float()
    state = torch.zeros(len(spreads), requires_grad=True)

    def pose():
        turn, move, shifts = (state * spreads).split([3, 3, 2 * count])
        return turn @ axes, move @ axes + shifts.reshape(-1, 2) @ axes[:2]

    def places():
        turn, shifts = pose()
        return points + torch.linalg.cross(turn[None], points - centre) + shifts[slices]

    with torch.no_grad():
        models = [Mixtures(image, atlases[0](points)) for image in (values, cine(points)[:, 0])]
    for atlas in np.repeat(atlases, 2):
        with torch.no_grad():
            _expect_and_maximise(models, (values, cine(places())[:, 0]), atlas(places()))
        of_lge = models[0].densities(values).sum(dim=2)
        optimiser = torch.optim.LBFGS([state], max_iter=10, line_search_fn="strong_wolfe")

        def loss(atlas=atlas, of_lge=of_lge):
            state.grad, at = None, places()
            given_cine = atlas(at) * models[1].densities(cine(at)[:, 0]).sum(dim=2)
            # Given the cine, or else the slices would drift to wherever the cine is most ordinary.
            likelihood = ((given_cine * of_lge).sum(dim=1) / given_cine.sum(dim=1)).log().sum()
            total = (state**2).sum() / 2 - likelihood / 4  # neighbouring pixels are not independent
            total.backward()
            return total

        optimiser.step(loss)
    turn, shifts = (part.detach().double().numpy() for part in pose())
    matrix = Rotation.from_rotvec(turn).as_matrix().T
    return slab.moved(matrix, centre.numpy() - centre.numpy() @ matrix + shifts)


def _expect_and_maximise(models, images, priors):
    for _ in range(6):
        densities = [model.densities(image) for model, image in zip(models, images, strict=True)]
        joint = priors * densities[0].sum(dim=2) * densities[1].sum(dim=2)
        posterior = joint / joint.sum(dim=1, keepdim=True)
        for model, image, parts in zip(models, images, densities, strict=True):
            model.fit(image, posterior[..., None] * parts / parts.sum(dim=2, keepdim=True))
