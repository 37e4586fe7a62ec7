# Used from C only: see _cleanup.pxd.
