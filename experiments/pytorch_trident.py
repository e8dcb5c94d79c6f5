"""Table 3's network and its training step in idiomatic PyTorch: the benchmark's yardstick."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from trident_jax.networks import paper


class ConvLSTM3D(nn.Module):
    """Eq. 1-6, with one convolution for all four gates of both the input and the state."""

    def __init__(self, filters: int, hidden: int, grid: tuple[int, ...]) -> None:
        super().__init__()
        self.gates = nn.Conv3d(filters + hidden, 4 * hidden, (3, 1, 1), padding=(1, 0, 0))
        self.peepholes = nn.Parameter(torch.zeros(3, hidden, *grid))

    def forward(self, frames: Tensor) -> Tensor:
        """(frame, batch, filter, x, y, z) to the last hidden state."""
        to_input, to_forget, to_output = self.peepholes
        hidden = cell = frames.new_zeros(frames.shape[1], *to_input.shape)
        for frame in frames:
            i, f, g, o = self.gates(torch.cat([frame, hidden], dim=1)).chunk(4, dim=1)
            cell = torch.sigmoid(f + to_forget * cell) * cell + torch.sigmoid(i + to_input * cell) * torch.tanh(g)
            hidden = torch.sigmoid(o + to_output * cell) * torch.tanh(cell)
        return hidden


class Trident(nn.Module):
    def __init__(self, grid: tuple[int, ...], filters: int, hidden: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(ConvLSTM3D(filters, hidden, grid) for _ in range(3))
        layers: list[nn.Module] = []
        for before, after in zip((3 * hidden, *widths), widths, strict=False):
            layers += [nn.Conv3d(before, after, 3, padding=1, bias=False), nn.BatchNorm3d(after), nn.ReLU(inplace=True)]
        self.head = nn.Sequential(*layers, nn.Conv3d(widths[-1], 1, 3, padding=1))

    def forward(self, mel: Tensor) -> Tensor:
        """(batch, x, y, z, axis, frame, filter) to a logit for each cell."""
        axes = mel.permute(4, 5, 0, 6, 1, 2, 3)
        states = [branch(frames) for branch, frames in zip(self.branches, axes, strict=True)]
        return self.head(torch.cat(states, dim=1)).flatten(1)


@torch.no_grad()
def copy_of(network: paper.Trident) -> Trident:
    """The same function as a newly built network, whose scaling and batch norms are still the identity."""
    *grid, _, _, filters = network.offset.shape
    widths = tuple(block.kernel.shape[2] for block in network.blocks)
    copy = Trident(tuple(grid), filters, network.branches[0].peepholes.shape[1], widths)
    pairs = []
    for ours, theirs in zip(network.branches, copy.branches, strict=True):
        assert isinstance(theirs, ConvLSTM3D)
        pairs += [(theirs.gates.weight, ours.kernel[...].mT), (theirs.gates.bias, ours.bias[...])]
        pairs += [(theirs.peepholes, ours.peepholes[...])]
    convolutions = [layer for layer in copy.head if isinstance(layer, nn.Conv3d)]
    kernels = [*(block.kernel for block in network.blocks), network.kernel]
    for stored, convolution in zip(kernels, convolutions, strict=True):
        kernel = stored[...].reshape(3, 3, convolution.out_channels, 3, -1)
        pairs.append((convolution.weight, kernel.transpose(2, 4, 3, 0, 1)))
    for parameter, values in [*pairs, (convolutions[-1].bias, network.bias[...])]:
        assert parameter is not None
        parameter.copy_(torch.tensor(np.asarray(values)).reshape(parameter.shape))
    return copy


def training_step(network: nn.Module, bfloat16: bool) -> Callable[[Tensor, Tensor], float]:
    """A function that takes one step of Adam on the focal loss, with L2."""
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, weight_decay=1e-8, fused=True)

    def step(mel: Tensor, damaged: Tensor) -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits = network(mel)
        log_p = nn.functional.logsigmoid(torch.where(damaged, logits, -logits).float())
        loss = -(torch.where(damaged, 0.75, 0.25) * (1 - log_p.exp()) ** 2 * log_p).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step
