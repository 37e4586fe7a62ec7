"""The prompt's text, for `skip_prompt=False`. A `Detokenizer` gives only the output's."""

import detok


class PromptEcho:
    """A prompt's text. Its end may depend on the output: a cut character, or a space to clean up.

    So the first output ids go to two streams, one that shows the prompt and one that does not.
    What only the first gives is the rest of the prompt.
    """

    def __init__(self, vocab: detok.Vocab, prompt: list[int], skip_special_tokens: bool) -> None:
        self._with_prompt = detok.DecodeStream(vocab, None, skip_special_tokens)
        self._without = detok.DecodeStream(vocab, prompt, skip_special_tokens)
        self.start = self._with_prompt.step(prompt) or ""
        self.complete = False

    def rest(self, ids: list[int]) -> str:
        return self._difference(self._with_prompt.step(ids), self._without.step(ids))

    def flush(self) -> str:
        return self._difference(self._with_prompt.flush(), self._without.flush())

    def _difference(self, whole: str | None, output: str | None) -> str:
        self.complete = output is not None
        whole, output = whole or "", output or ""
        return whole[: max(len(whole) - len(output), 0)]
