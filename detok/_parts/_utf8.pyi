# Used from C only: see _utf8.pxd.
