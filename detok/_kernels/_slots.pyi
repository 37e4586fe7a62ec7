# Used from C only: see _slots.pxd.
