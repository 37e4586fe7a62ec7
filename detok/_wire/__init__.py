"""From a request's parts to the bytes of a protocol. Nothing here knows of models or engines.

`writers` is compiled, and does what is done for every token. Each protocol is a subclass of its
`Events` in plain Python, which is called when a block opens or closes.
"""
