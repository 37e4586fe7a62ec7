"""Adapters for inference engines. The rest of detok never imports them."""
