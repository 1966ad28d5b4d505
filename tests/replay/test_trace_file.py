import pytest

from moorage.autoscale.traces import BadTrace
from moorage.replay.trace_file import MOST_MEGABYTES, read

HEADER = "time,zone,nodes\n"
ROWS = "0,b,2\n0,a,0\n60,a,3\n120,b,1\n600,a,3\n"
PLAIN = HEADER + ROWS
SPELLINGS = {
    "plain": PLAIN.encode(),
    "semicolons": PLAIN.replace(",", ";").encode(),
    "tabs in UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "BOM and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "capitals and spaces": (HEADER.upper() + ROWS).replace(",", " , ").encode(),
    "a title": f"Spot nodes, by zone\n\n{PLAIN}".encode(),
    "empty rows and comments": PLAIN.replace("\n", "\n,,\n# note\n\n").encode(),
    "no header": ROWS.encode(),
    "unsorted": f"{HEADER}120,b,1\n600,a,3\n0,a,0\n0,b,2\n60,a,3.0\n60,a,3\n".encode(),
    "other columns": b"nodes,gpu,zone,time\n2,l4,b,0\n3,l4,a,60\n1,l4,b,120\n3,l4,a,600\n",
    "ISO times": PLAIN.replace("\n60,", "\n1970-01-01T01:01:00+01:00,").encode(),
    "a closing row": f"{PLAIN}600,a,0\n".encode(),
}
MISTAKES = {
    "": "holds no rows",
    HEADER: "holds no rows",
    "Title\ntime,zone,gpus\n0,a,1\n": ":2: the header has no `nodes` column",
    "when,where,many\n0,a,1\n": ":1: the header has no `time` column",
    f"{HEADER}0,a,1\n": "add a later row",
    f"{HEADER}0,a,1\n\nsoon,a,1\n": ":4: 'soon' is not a time",
    f"{HEADER}nan,a,1\n": ":2: 'nan' is not a time",
    f"{HEADER}#N/A,a,1\n": ":2: '#N/A' is not a time",
    f"{HEADER}0,a\x1b,1\n": ":2: the zone .* is not printable",
    f"{HEADER}0,a,-1\n": ":2: '-1' is not a count",
    f"{HEADER}0,a,1.5\n": ":2: '1.5' is not a count",
    f"{HEADER}0,,1\n": ":2: the zone is empty",
    f"{HEADER}0,a\n": ":2: expected 3 values, and found 2",
    f"{HEADER}0,a,1,000\n": ":2: expected 3 values, and found 4",
    f"{HEADER}0,a,1\n0,a,2\n9,a,0\n": ":3: an earlier row gives a another count",
    f"{HEADER}0,a,1\n86400000,a,1\n": "are its times in seconds",
    f"{HEADER}0,z\xfcrich,1\n": ":2: not Unicode text",
    HEADER + "".join(f"0,z{n},1\n" for n in range(101)): ":102: more than 100 zones",
}


@pytest.mark.parametrize("data", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    stock = read(tmp_path / "t.csv").stock(2)
    assert list(stock.items()) == [("b", [(0, 120)]), ("a", [(60, 600)])]


@pytest.mark.parametrize(("content", "message"), MISTAKES.items(), ids=list(MISTAKES.values()))
def test_mistakes(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content.encode("latin-1"))
    with pytest.raises(BadTrace, match=message):
        read(tmp_path / "t.csv")


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(MOST_MEGABYTES * 10**6 + 1)
    with pytest.raises(BadTrace, match="over 50 MB"):
        read(tmp_path / "t.csv")
