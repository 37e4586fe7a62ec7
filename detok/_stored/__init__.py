"""The stored forms of a `Vocab` and of a request. A released form opens in every later release."""
