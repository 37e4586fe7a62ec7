# Used from C only: see _kernel.pxd.
