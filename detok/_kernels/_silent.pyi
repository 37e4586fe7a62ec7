# Used from C only: see _silent.pxd.
