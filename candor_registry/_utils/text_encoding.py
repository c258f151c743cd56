"""Which encoding a text file is in, among those that editors, shells and spreadsheets write."""


def encodings_of(raw: bytes) -> tuple[str, ...]:
    """Return the encodings to try, in order. Each of them drops a byte order mark."""
    if raw.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        return ("utf-32",)
    if raw.startswith((b"\xff\xfe", b"\xfe\xff")):
        return ("utf-16",)
    if raw[1:8:2] == bytes(4):
        return ("utf-16-le",)
    if raw[0:8:2] == bytes(4):
        return ("utf-16-be",)
    return "utf-8-sig", "cp1252"
