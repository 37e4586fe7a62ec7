"""Whether a format reads a template's samples back."""

import json
import re
from collections.abc import Collection

from detok._core import Vocab
from detok._formats._format import Format
from detok._parse import parse
from detok._spec import TableSpec
from detok._templates._probes import NAMES, TOOLS, Probe, Samples, cut


class Trial:
    """Reads on a vocabulary of bytes and the model's added tokens, which no tag may cut in two."""

    def __init__(self, samples: Samples, tokens: Collection[str]) -> None:
        written = "".join(sample.prompt + sample.output for sample in samples.values())
        used = sorted((it for it in tokens if it.strip() and it in written), key=len, reverse=True)
        pieces = [bytes([byte]) for byte in range(256)] + [token.encode() for token in used]
        self._samples, self._tokens = samples, tokens
        self._vocab = Vocab(TableSpec(pieces, added_texts=dict(enumerate(used, 256))))
        self._ids = {piece: id for id, piece in enumerate(pieces)}
        self._piece = re.compile(b"|".join([*map(re.escape, pieces[256:]), b"."]), re.DOTALL)

    def misreading(self, format: Format, is_exact: bool) -> str | None:
        """Which probe the format does not read back, and how. Unless `is_exact`, a text may have
        white space around it, and an end need not be a token."""
        ends = [end for end in format.end if end in self._tokens or not (is_exact and self._tokens)]
        for label, (probe, prompt, output, _) in self._samples.items():
            ids = self._encoded(cut(output, ends)[0]), self._encoded(prompt)
            message = parse(self._vocab, *ids, "stop", format=format, tools=TOOLS)
            texts = message.reasoning, message.content
            stripped = message.reasoning.strip(), message.content.strip()
            calls = [
                (call.name, json.loads(call.arguments) if call.whole else call.problem)
                for call in message.tool_calls
            ]
            # Some templates write content as reasoning: beside calls, or where it is to hold both.
            may_be_reasoning = calls or not self._samples.has_reasoning
            has_texts = (texts if is_exact else stripped) == probe[:2]
            has_texts |= bool(may_be_reasoning) and stripped == (probe.content, "")
            has_calls = calls == list(zip(NAMES, probe.calls, strict=False))
            if not (has_texts and has_calls) and not _is_lossy(format, probe, output):
                return (
                    f"the probe {label!r} is written {output!r}, and comes back as "
                    f"reasoning {texts[0]!r}, content {texts[1]!r} and calls {calls!r}"
                )
        return None

    def _encoded(self, text: str) -> list[int]:
        return [self._ids[piece] for piece in self._piece.findall(text.encode())]


def _is_lossy(format: Format, probe: Probe, output: str) -> bool:
    """Whether the template pastes a value between quotes, where a model would write a literal."""
    values = [value for call in probe.calls for value in call.values()]
    pasted = [str(it) for it in values if not isinstance(it, str) or "\n" in it]
    return not format.argument and any(q + it + q in output for it in pasted for q in "'\"")
