"""Damage that knows each format's structure, so that it gets past the first check."""

import io
import json
import re
import zipfile

_HOLE = "\0hole"

IMPOSSIBLE = [
    *("NaN", "Infinity", "-Infinity", "1e999", "-1", "-0.5", "1e308", "9" * 30, "9" * 400),
    *("9" * 5000, '"0.01"', '"NaN"', '"\\ud800"', "[]", "{}", "[0]", '{"a":1,"a":2}'),
    *("[" * 70 + "]" * 70, '{"a":' * 3000 + "0" + "}" * 3000),
]
"""JSON that no score, count, limit or date can be."""
ODD = [
    *IMPOSSIBLE,
    *("null", "true", "false", "0", "1", "2", "0.5", "5e-324", '""', '" "', '"\\u0000\\u001b[2J"'),
    *('"[/red]<b>%s{0}"', '"a\\nb"', f'"{"x" * 3000}"', '"../.."', "253402214400"),
    *('"0001-01-01T00:00:00+23:59"', '"9999-12-31T23:59:59.999999-23:59"', '"9999-12-31"'),
]
_TOKENS = [
    *(b"\0", b"\xff\xfe", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\x81", b"\r", b"\n", b"\t", b" "),
    *(bytes([each]) for each in b"\"',;|:[]{}#&*!?-~\\%<>/"),
    *(b"-1", b"0", b"nan", b"inf", b"1e999", b"9" * 20, b"9" * 5000, b"\\ud800", b"true", b"null"),
    *(b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", "\N{SUPERSCRIPT TWO}\u0663".encode()),
]
_YAML = [
    *(f"!!{tag} x" for tag in ("int", "float", "bool", "timestamp", "binary", "set", "omap")),
    *("!!int ''", "!!float .nan", "!!binary /w==", "!!map [a]", "!!set {a}", "!!pairs [a: b]"),
    *("&a [*a]", "*a", "{<<: 1}", "{<<: [{a: 1}]}", "{[a]: b}", "{? {a: b}}", "<<", "1.0e999"),
    *('"\\U99999999"', '"a\\0b"', "~nobody-here/x", "~nobody-here/x.npy", "'a{99999999999}'"),
    *("(" * 2000, "x" * 300, "!!timestamp 2023-13-45", "2023-02-31", "0000"),
]


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


def with_value(document, path, text):
    """The document as JSON, with any text at one place. None takes that place out."""
    root = node = [json.loads(json.dumps(document))]
    *parents, last = (0, *path)
    for key in parents:
        node = node[key]
    if text is None:
        del node[last]
    else:
        node[last] = _HOLE
    return json.dumps(root)[1:-1].replace(json.dumps(_HOLE), text or "")


def in_json(rng, raw, values=ODD):
    document = json.loads(raw)
    path = rng.choice(list(places(document)))
    return with_value(document, path, rng.choice([*values, None])).encode()


def in_yaml(rng, raw):
    """``raw`` is JSON, which YAML includes."""
    return in_json(rng, raw, rng.choice([ODD, _YAML]))


def in_bytes(rng, raw):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(raw) + 1)
        token = rng.choice([rng.choice(_TOKENS), rng.randbytes(1), raw[start : start + 30] * 2])
        end = start + rng.choice([0, len(token), len(token), 1, 8, len(raw)])
        raw = raw[:start] + token + raw[end:]
    return raw


def in_words(rng, raw):
    """One number or word of a header, of markup or of a table becomes something else."""
    words = list(re.finditer(rb"[\w.]+", raw))
    if not words:
        return raw
    word = rng.choice(words)
    other = rng.choice([rng.choice(_TOKENS), rng.choice(words)[0], b"", b"XFD1048576"])
    if rng.random() < 0.5:  # a header states its length
        other = other[: len(word[0])].ljust(len(word[0]))
    return raw[: word.start()] + other + raw[word.end() :]


def in_archive(rng, raw):
    """With right checksums, or the archive would be refused before its content is read."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as old, zipfile.ZipFile(changed, "w") as new:
        chosen = rng.choice([name for name in old.namelist() if "theme" not in name])
        for name in old.namelist():
            content = old.read(name)
            if name == chosen:
                content = rng.choice([in_words, in_words, in_bytes])(rng, content)
            new.writestr(name, content)
    return changed.getvalue()
