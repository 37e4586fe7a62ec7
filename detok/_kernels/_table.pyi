# Used from C only: see _table.pxd.
