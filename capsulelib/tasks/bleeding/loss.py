"""The loss that the segmenters share."""

import torch.nn.functional as F
from torch import Tensor


def dice_bce(logits: Tensor, masks: Tensor, miss: float = 0.7, alarm: float = 2.0) -> Tensor:
    """Dice loss, frame by frame as it is scored, plus binary cross-entropy.

    `miss` is the weight of missed blood against that of a false mark; 0.5 is plain Dice.
    Dice says nothing on a healthy frame: there the term rises to `alarm`, half way at 2% marked.
    """
    chance = logits.float().sigmoid()
    marked, true, both = (x.mean((1, 2)) for x in (chance, masks, chance * masks))
    dice = 1 - both / ((1 - miss) * marked + miss * true + 1e-6)
    overlap = dice.where(true > 0, alarm * marked / (marked + 0.02))
    return overlap.mean() + F.binary_cross_entropy_with_logits(logits.float(), masks)
