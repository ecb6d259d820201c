"""The categories and the words in some text. Saved models depend on these rules."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, get_args

import pyarrow as pa
import pyarrow.compute as pc

WORD_RULE = 2  # Rule 1 took runs of \w, which end at every accent or vowel sign.
# Thai, Lao, Burmese, Khmer, kana and Chinese characters, which have no spaces between words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff]+"
)
Form = Literal["NFKC", "NFKD"]


def folded(texts: Iterable[str], form: Form | None = "NFKC") -> list[str]:
    """In lower case and one Unicode form. None takes Arrow's NFKC, which is NFKD in older ones."""
    if form:
        normal = pa.array([unicodedata.normalize(form, text) for text in texts], pa.large_string())
    else:
        normal = pc.utf8_normalize(pa.array(texts, pa.large_string()), "NFKC")
    return pc.replace_substring_regex(pc.utf8_lower(normal), r"^(\d+)\.0$", r"\1").to_pylist()


def documents(
    texts: Iterable[str], rule: int = WORD_RULE, vocabulary: Sequence[str] = ()
) -> tuple[list[str], Callable[[str], list[str]]]:
    """The texts in their plain form, and the function that lists the words of one."""
    if rule == 1:
        return folded(texts, _form_of(" ".join(vocabulary))), re.compile(r"\w+").findall
    plain = folded(texts)
    signs = set("".join(text for text in plain if not text.isascii()))
    marks = "".join(sign for sign in signs if unicodedata.category(sign).startswith("M"))
    word = re.compile(rf"\w[\w\u200c\u200d{marks}]*")  # Persian and Sinhala have joiners in words

    def split(text: str) -> list[str]:
        if text.isascii():
            return word.findall(text)
        runs = _UNSPACED.findall(text)
        pairs = [run[at : at + 2] for run in runs for at in range(max(len(run) - 1, 1))]
        return word.findall(_UNSPACED.sub(" ", text)) + pairs

    return plain, split


def _form_of(words: str) -> Form | None:
    """The form that Arrow gave the words of an old model, if they show it."""
    forms = [form for form in get_args(Form) if unicodedata.is_normalized(form, words)]
    return forms[0] if len(forms) == 1 else None
