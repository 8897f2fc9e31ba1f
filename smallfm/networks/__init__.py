"""The neural networks, as `nn.Module`s in model coordinates. Attribute names are stored keys."""
