"""What `devhal replay` reads as CSV, and the line that it names when it cannot."""

import json
import signal

import pytest

from devhal.cli import main

pytestmark = pytest.mark.host

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.fixture
def read(tmp_path, capsys):
    """Gives the peak of live bytes in a file's contents, or the complaint after the file's name."""

    def run(contents):
        path = tmp_path / "t.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        status = main(["replay", "--simulate", "--json", str(path)])
        out, err = capsys.readouterr()
        return err.partition("t.csv, ")[2] if status else json.loads(out)["peak_live"]

    handler = signal.getsignal(signal.SIGINT)
    yield run
    signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252", "cp1251", "shift_jis", "gbk"])
@pytest.mark.parametrize("separator", ",;\t| ")
def test_every_separator_is_read_in_every_encoding(read, separator, encoding):
    one, other = ("é", "è") if encoding == "cp1252" else ("ж", "я")
    rows = f"alloc,{one},1\nalloc,{other},20\nfree,{one}\nalloc,3,300\n"
    for text in (rows, f'Run "{one}\n\nop,id,bytes\n# {other}\n{rows}'):
        for end in ("\n", "\r\n", "\r"):
            assert read(text.replace(",", separator).replace("\n", end).encode(encoding)) == 320


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", ["alloc 1 8", "alloc,1,8\n", "ALLOC|ab|8\r\n"])
def test_a_file_of_one_event_is_read(read, encoding, text):
    assert read(text.encode(encoding)) == 8


@pytest.mark.parametrize("encoding", [*UNICODE, "latin-1"])
@pytest.mark.parametrize("name", ["1", "é", "éé", "§¤", "Ø1"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_a_tiny_file_beyond_ascii_is_read(read, encoding, name, end):
    row = f"alloc,{name},8\xa0000{end}"
    assert read(row.encode(encoding)) == 8000
    assert read(("alloc,0,1\nfree,0\n" * 20 + row).encode(encoding)) == 8000


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1251"])
@pytest.mark.parametrize("rows", [1, 2, 5, 30])
def test_the_language_of_the_ids_does_not_choose_the_encoding(read, encoding, rows):
    text = "".join(f"alloc,ж{row},8\xa0000\n" for row in range(rows))
    assert read(text.encode(encoding)) == 8000 * rows


def test_a_file_may_have_been_added_to_in_another_encoding(read):
    assert read("alloc,é,1\u202f000\n".encode() + "alloc,è,2\xa0000\n".encode("latin-1")) == 3000
    assert read("alloc,1,8\r\n".encode("utf-16") + b"\n") == 8


@pytest.mark.parametrize(
    "cell",
    [
        *(f"1{mark}234{mark}000" for mark in ",.' _\xa0\u202f\u2019"),
        *(
            "+1234000",
            "001234000",
            "12,34,000",
            "1234000.",
            "1234000,00",
            "1, 234, 000",
            "1,234,000.00",
        ),
        *("1.234.000,0", "1.234000E+06", "1,2340000e6"),
    ],
)
def test_numbers_are_read_as_spreadsheets_write_them(read, cell):
    assert read(f"alloc;1;{cell}") == read(f'alloc, 1, "{cell}"') == 1234000


@pytest.mark.parametrize(
    "cell", ["1,23", "0,123", "1,234.567", "0x10", "\u0663", "1_0", "4\t096", "4 KiB"]
)
def test_other_numbers_are_refused(read, cell):
    assert read(f"\nalloc;1;{cell}").startswith("line 2: '")


def test_no_event_is_skipped_as_a_title(read):
    assert read("alloc,1,9000,\nalloc,3,100") == 9100
    assert read("Free memory in run 3\nOps: alloc, free\nop,id,bytes\nalloc,3,100") == 100
    assert read("sep=;\n# alloc;1;8\n;;\nalloc;3;100\n\x1a") == 100
    assert read("alloc,1,9000,\nalloc 2\nalloc,3,100").startswith("line 2:")
    for first in ("alloc 2", "aloc,1,8", "free,1", "alloc,1,8,9", "1,alloc,8"):
        assert read(f"{first}\nalloc,3,100").startswith("line 1:")


def test_an_id_may_begin_like_a_comment(read):
    assert read("id,op,bytes\n#1,alloc,9000\n# a, b, c, d\n2,alloc,100\n#1,free") == 9100
    assert read("#op,id,bytes\n#alloc,1,9000\nalloc,#2,100") == 100


def test_a_row_that_is_commented_out_is_no_event_even_with_the_id_first(read):
    assert read("id,op,bytes\n1,alloc,8\n# 3,alloc,900\n") == 8


def test_joined_files_may_each_have_a_byte_order_mark(read):
    assert read("\ufeffop,id,bytes\nalloc,1,8\n\ufeffop,id,bytes\nalloc,2,8\n") == 16


def test_a_quote_counts_only_at_the_start_of_a_cell(read):
    assert read('alloc,\t"a,b" ,\t"4,096"\nfree,"a,b"') == 4096
    assert read('alloc,8 "1,234"').startswith("line 1:")


def test_a_complaint_shows_the_bytes_of_a_code_page_as_escapes(read):
    assert read("op,id,bytes\nfree,café".encode("latin-1")).startswith(
        r"line 2: block 'caf\xe9' is freed"
    )


def test_only_cr_and_lf_end_a_line(read):
    assert read("# a\x0cb\x85c\u2028d\nalloc,1,8\nfree,2").startswith("line 3:")


def test_a_cell_may_hold_millions_of_no_break_spaces(read):
    assert read("op,id,bytes\nalloc,1," + "\xa0" * (1 << 21) + "1\xa0000") == 1000


@pytest.mark.parametrize("encoding", UNICODE)
def test_ids_stay_distinct(read, encoding):
    names = "\u03b1\u03b2\u4e00\u5e00\U0001f600\U0001f601"
    text = "".join(f"alloc,{name},{1 << i}\n" for i, name in enumerate(names))
    assert read(f"{text}free,\u03b1".encode(encoding)) == 63
