"""Where the pickles of version 0.2 look for ``TextureClassifier``. Nothing else imports it."""

import gputex

TextureClassifier = gputex.TextureClassifier
