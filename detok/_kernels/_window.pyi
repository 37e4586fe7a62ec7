# Used from C only: see _window.pxd.
