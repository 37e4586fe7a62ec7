"""Small pieces that every layer uses: the ring, the text buffer, UTF-8, reading ids, limits."""
