"""From your own gridded data to a trained, verified forecast."""

import lazy_loader

__version__ = "0.1.0"

# Names load on first use, so that `--help`, scoring and plotting never wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
