"""Networks that a user might bring."""

from torch import nn

NETWORKS = __file__


class Small(nn.Sequential):
    def __init__(self, outputs=3, channels=3):
        super().__init__(
            nn.Conv2d(channels, 6, 3, stride=2),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Dropout(),
            nn.Linear(6, outputs),
        )


class TileReader(nn.Module):
    """Knows the answer to `pointer_images`, once the right tile is on the canvas."""

    def forward(self, images):
        halves = images[:, 0, :, 4:].unflatten(1, (2, 2)).flatten(2)
        return 4 * halves.amax(2)
