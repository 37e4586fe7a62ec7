# Used from C only: see _stops.pxd.
