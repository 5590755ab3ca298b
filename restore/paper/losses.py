"""The paper's losses: L1 or L2, each with or without the KL divergence between spectra."""

from torch import Tensor
from torch.nn import functional


def paper_loss(name: str, output: Tensor, target: Tensor, kl_weight: float = 1.0) -> Tensor:
    """Compare (batch, band, row, col) over the pixels whose target has no NaN.

    KL is taken after a softmax along the bands, summed over them and averaged over the pixels.
    """
    known = target.isfinite().all(dim=1)
    output, target = (each.permute(0, 2, 3, 1)[known] for each in (output.float(), target.clamp(0, 1)))
    loss = (functional.l1_loss if name.startswith("l1") else functional.mse_loss)(output, target)
    if name.endswith("+kl"):
        spectra = output.log_softmax(dim=1), target.softmax(dim=1)
        loss = loss + kl_weight * functional.kl_div(*spectra, reduction="batchmean")
    return loss
