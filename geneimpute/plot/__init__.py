"""Pictures, as Matplotlib figures. They need the `plot` extra; see docs/reports.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
