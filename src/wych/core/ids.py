"""Rows' ids as 64-bit numbers, so that millions of them fit in memory. Saved files hold these."""

import re
from hashlib import blake2b

NO_ID = -(2**63)

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")


def id_number(text: str) -> int:
    """Let a whole number that fits stand for itself, and hash any other id.

    >>> id_number("-7"), id_number("007") == 7
    (-7, False)
    """
    if _WHOLE.fullmatch(text) and abs(number := int(text)) < 2**63:
        return number
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
