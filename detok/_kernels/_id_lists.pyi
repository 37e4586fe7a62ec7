# Used from C only: see _text.pxd.
