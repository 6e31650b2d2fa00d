"""A stand-in for ICU on a GPU image that lacks it. It takes only the plain words of generated corpora."""

import re


def SentenceBreaker(text, locale):
    if not re.fullmatch(r"[A-Za-z ]*( \.)?", text):
        raise NotImplementedError(f"Splitting {text!r} needs ICU. Install icu4py.")
    return [text]


def WordBreaker(text, locale):
    return re.findall(r"\S+|\s+", text)
