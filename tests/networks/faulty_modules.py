"""Networks for a Box of [3, 4]. A comment marks the line that the check must name."""

import torch
from torch import nn


class Sound(nn.Module):
    def __init__(self, observation_space, width=8):
        super().__init__()
        self.item = nn.Linear(4, width)

    def forward(self, x):
        return self.item(x).mean(dim=1)


class Elaborate(Sound):
    """All of this is allowed."""

    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.attend = nn.TransformerEncoderLayer(8, 2, 8, dropout=0.3)
        self.memory, self.lazy = nn.GRU(8, 8, batch_first=True), nn.LazyLinear(5)
        self.frozen = nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x):
        with torch.no_grad():
            x = self.frozen(x)
        items = self.attend(self.item(x).transpose(0, 1)).transpose(0, 1)
        chosen, kept = x[..., 0] > x[..., 1].detach(), torch.zeros_like(items)
        kept[chosen] = nn.functional.dropout(items[chosen], 0.5, self.training)
        return self.lazy(self.memory(kept)[1][0])


class Weightless(nn.Module):
    def __init__(self, observation_space):
        super().__init__()

    def forward(self, x):
        return x.flatten(1)


class Unpooled(Sound):
    def forward(self, x):
        return self.item(x)  # Unpooled


class Squeezed(Sound):
    def forward(self, x):
        return self.item(x).mean(dim=1, keepdim=True).squeeze()  # Squeezed


class WithValue(Sound):
    def forward(self, x):
        return self.item(x).mean(dim=1), x.sum()  # WithValue


class TooNarrow(Sound):
    def forward(self, x):
        hidden = self.item(x.flatten(1))  # TooNarrow
        return hidden.relu()


class Detached(Sound):
    def forward(self, x):
        hidden = self.item(x)
        hidden = torch.tensor(hidden.detach().numpy())  # Detached
        return hidden.mean(dim=1) + hidden.new_zeros(1)


class PlainList(Sound):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.layers = [nn.Linear(8, 8)]

    def forward(self, x):
        hidden = self.layers[0](self.item(x))  # PlainList
        return hidden.mean(dim=1)


class RootOfZero(Sound):
    def forward(self, x):
        hidden = self.item(x)
        hidden = (hidden - hidden[:, :1]).square().sum(dim=2).sqrt()  # RootOfZero
        return 2 * hidden


class EmptySoftmax(Sound):
    def forward(self, x):
        scores = self.item(x).masked_fill(x[..., :1] > 0, -torch.inf)
        weights = scores.softmax(dim=1)  # EmptySoftmax
        return weights.flatten(1)


class Normed(Sound):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.layers = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.BatchNorm1d(24))

    def forward(self, x):
        hidden = self.layers(self.item(x))  # Normed
        return hidden.relu()


class AcrossTheBatch(Sound):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.attend = nn.MultiheadAttention(8, 2)

    def forward(self, x):
        items = self.item(x)
        items, _ = self.attend(items, items, items)  # AcrossTheBatch
        return items.mean(dim=1)


class Centred(Sound):
    def forward(self, x):
        x = x.transpose(0, 1)
        x = x - x.mean()  # Centred
        return self.item(x).mean(dim=0)


class Noisy(Sound):
    def forward(self, x):
        hidden = nn.functional.dropout(self.item(x), 0.5)  # Noisy
        return hidden.mean(dim=1)


class Remembering(Sound):
    calls = 0

    def forward(self, x):
        self.calls += 1
        hidden = self.item(x) * self.calls  # Remembering
        return hidden.mean(dim=1)


class Unused(Sound):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.head = nn.Linear(8, 2)


class WithoutSpace(Sound):
    def __init__(self):  # WithoutSpace
        super().__init__(None)


class NoModule:
    def __init__(self, observation_space):  # NoModule
        pass
