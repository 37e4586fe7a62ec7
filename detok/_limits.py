"""The largest inputs that detok takes. Past one of them comes a quick error that names it."""

MAX_TOKEN_ID = 2**24 - 1
MAX_TOKEN_BYTES = 64 * 2**10
MAX_FILE_BYTES = 2**30
MAX_STOP_BYTES = 2**20
MAX_LINE_BYTES = 64 * 2**20
MAX_SECTIONS = 64
MAX_MARKER_BYTES = 2**10
MAX_WAITING_BYTES = 2**20
MAX_SPELLINGS = 16
MAX_SPELLING_BYTES = 2**9
MAX_FORMAT_FILE_BYTES = 2**20
