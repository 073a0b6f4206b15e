"""Reports of results, as one self-contained HTML page or as JSON. See docs/reports.md.

Each function gives a `Document`, whose `write` method picks the format from the file's name.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
