"""For tests that count memory: the interpreter's attribute cache keeps temporary names alive.

It holds up to 4096 of them, by their address, so its share of a count differs from run to run.
"""

import sys

clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
