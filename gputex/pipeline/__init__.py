"""From folders of images to tables, label images and maps.

Every command checks its ``options``, settles a ``plan``, and hands a ``task`` to the ``runner``,
whose ``workers`` read, compute and write. Names load on first use, so that a worker can be started
before anything heavy is imported.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
