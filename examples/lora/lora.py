"""LoRA (Hu et al., 2022) and a new head on a frozen ResNet-18 from the Hugging Face Hub."""

import timm
from torch import Tensor, nn
from torch.nn.functional import interpolate


class LoRA(nn.Module):
    """A frozen convolution, plus a low-rank one that starts at zero."""

    def __init__(self, frozen: nn.Conv2d, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Conv2d(frozen.in_channels, rank, 1, bias=False)
        self.up = nn.Conv2d(rank, frozen.out_channels, 1, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.up(self.down(x))


class Tuned(nn.Module):
    def __init__(self, channels: int, classes: int, rank: int) -> None:
        super().__init__()
        name = "hf-hub:timm/resnet18.a1_in1k"
        body = timm.create_model(name, pretrained=True, num_classes=0, in_chans=channels)
        # Set to evaluate, its batch norm stays frozen, which privacy allows too.
        self.body, self.head = body.requires_grad_(False).eval(), nn.Linear(512, classes)
        for block in body.layer4:
            block.conv2 = LoRA(block.conv2, rank)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.body(interpolate(images, 32, mode="bilinear")))


def build(shape: tuple[int, ...], classes: int, rank: int = 4) -> nn.Module:
    return Tuned(shape[0], classes, rank)
