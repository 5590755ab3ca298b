"""The paper's two large networks and its losses. HS-DnCNN is in `restore.hs_dncnn`.

Its layer tables were not available, so the layers follow its text and match its parameter counts.
"""

from collections.abc import Sequence
from itertools import chain, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from restore.hs_dncnn import GROUP_BANDS, HsDnCnn

PUBLISHED_DOUBLINGS = 7  # 20 to 2,560 channels


class _WithSkip(nn.Sequential):
    """Adds the input to the last layer's output, under a sigmoid."""

    def forward(self, groups: Tensor) -> Tensor:
        change: Tensor = super().forward(groups)  # type: ignore[no-untyped-call]
        return torch.sigmoid(groups + change.float())


def _normalised(convolutions: list[nn.Conv2d | nn.ConvTranspose2d]) -> Sequence[nn.Module]:
    """Follow each by batch norm and ReLU. A last ReLU would keep the sigmoid above 0.5, so it is left out."""
    layers = [(each, nn.BatchNorm2d(each.out_channels), nn.ReLU()) for each in convolutions]
    return list(chain.from_iterable(layers))[:-1]


def _widths(doublings: int) -> list[int]:
    return [GROUP_BANDS * 2**level for level in range(doublings + 1)]


class HsDae(_WithSkip):
    """HS-DAE, 78,661,260 parameters. Each encoder layer trims a pixel all round, so it needs 15 x 15."""

    def __init__(self, doublings: int = PUBLISHED_DOUBLINGS) -> None:
        widths = _widths(doublings)
        encoder = [nn.Conv2d(inputs, outputs, 3) for inputs, outputs in pairwise(widths)]
        decoder = [nn.ConvTranspose2d(inputs, outputs, 3) for inputs, outputs in pairwise(widths[::-1])]
        super().__init__(*_normalised([*encoder, *decoder]))


class LambdaLayer(nn.Module):
    """A lambda layer with a local position context (Bello, LambdaNetworks, ICLR 2021)."""

    KEY_DEPTH, HEADS, INTRA_DEPTH, SCOPE = 16, 4, 4, 23

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.queries, self.values = (
            nn.Sequential(nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width))
            for width in (self.HEADS * self.KEY_DEPTH, self.INTRA_DEPTH * outputs // self.HEADS)
        )
        self.keys = nn.Conv2d(inputs, self.INTRA_DEPTH * self.KEY_DEPTH, 1, bias=False)
        self.position = nn.Conv2d(self.INTRA_DEPTH, self.KEY_DEPTH, self.SCOPE, padding=self.SCOPE // 2)

    def forward(self, images: Tensor) -> Tensor:
        batch, _, rows, cols = images.shape
        queries = self.queries(images).reshape(batch, self.HEADS, self.KEY_DEPTH, -1)
        keys = self.keys(images).reshape(batch, self.INTRA_DEPTH, self.KEY_DEPTH, -1).softmax(dim=-1)
        values = self.values(images).reshape(batch, self.INTRA_DEPTH, -1, rows * cols)
        content = torch.einsum("bukm,buvm->bvk", keys, values)
        position = self.position(values.transpose(1, 2).reshape(-1, self.INTRA_DEPTH, rows, cols))
        lambdas = content[..., None] + position.reshape(batch, -1, self.KEY_DEPTH, rows * cols)
        return torch.einsum("bhkn,bvkn->bhvn", queries, lambdas).reshape(batch, -1, rows, cols)


class HsLambda(_WithSkip):
    """HS-LambdaNetworks, 4,603,700 parameters."""

    def __init__(self, doublings: int = PUBLISHED_DOUBLINGS) -> None:
        widths = _widths(doublings)[::-1]
        narrowing: list[nn.Conv2d | nn.ConvTranspose2d] = [
            nn.Conv2d(inputs, outputs, 3 if inputs <= 8 * GROUP_BANDS else 1, padding="same")
            for inputs, outputs in pairwise(widths)
        ]
        super().__init__(LambdaLayer(GROUP_BANDS, widths[0]), *_normalised(narrowing))


def build(network: str, loss: str, doublings: int = PUBLISHED_DOUBLINGS) -> nn.Module:
    if network == "hs-dncnn":
        return HsDnCnn(sigmoid_head=loss.endswith("+kl"))
    return {"hs-dae": HsDae, "hs-lambda": HsLambda}[network](doublings)


def paper_loss(name: str, output: Tensor, target: Tensor, kl_weight: float = 1.0) -> Tensor:
    """Return L1 or L2, with or without KL, of (batch, band, row, col) over pixels whose target has no NaN.

    KL is taken after a softmax along the bands, summed over them and averaged over the pixels.
    """
    known = target.isfinite().all(dim=1)
    output, target = (each.permute(0, 2, 3, 1)[known] for each in (output.float(), target.clamp(0, 1)))
    loss = (functional.l1_loss if name.startswith("l1") else functional.mse_loss)(output, target)
    if name.endswith("+kl"):
        spectra = output.log_softmax(dim=1), target.softmax(dim=1)
        loss = loss + kl_weight * functional.kl_div(*spectra, reduction="batchmean")
    return loss
