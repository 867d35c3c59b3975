"""Which tokens a language model is shown for each word."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Window:
    """Token ids for one pass, and the span of each word that is read off it."""

    tokens: list[int]
    words: list[int] = field(default_factory=list)
    spans: list[slice] = field(default_factory=list)


@dataclass(frozen=True)
class Frame:
    """The special tokens around a text, and how many of its own fit between them."""

    before: list[int]
    after: list[int]
    room: int

    def alone(self, index: int, tokens: Sequence[int]) -> Window:
        """One item by itself."""
        span = slice(len(self.before), len(self.before) + len(tokens))
        return Window([*self.before, *tokens, *self.after], [index], [span])

    def story(
        self, words: Sequence[Sequence[int]], context: int, stride: int | None
    ) -> list[Window]:
        """Windows in which each word sees at most ``context`` earlier tokens, and no later one.

        With a ``stride``, for a causal model, windows start every so many tokens and a word is read
        off the earliest that it may use, so it sees over ``context - stride``. Without, each word
        ends a window of its own.
        """
        tokens = [token for word in words for token in word]
        windows: list[Window] = []
        first, previous = 0, -1
        for index, word in enumerate(words):
            last = first + len(word)
            earliest = max(0, first - context, last - self.room)
            start = min(first, -(-earliest // stride) * stride) if stride else earliest
            if not stride or start != previous:
                windows.append(Window(list(self.before)))
                windows[-1].tokens += tokens[start:first]
            window = windows[-1]
            window.words.append(index)
            window.spans.append(slice(len(window.tokens), len(window.tokens) + len(word)))
            window.tokens += word
            first, previous = last, start
        for window in windows:
            window.tokens += self.after
        return windows
