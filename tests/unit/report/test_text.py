import subprocess
import sys

import pytest
from rich.cells import cell_len
from rich.text import Text

from gpulab.support import text


@pytest.mark.parametrize(
    ("count", "expected"),
    [(0, "0 GPUs"), (1, "1 GPU"), (0.999, "1 GPU"), (1 / 3, "0.33 GPUs"), (1200.0, "1,200 GPUs")],
)
def test_a_count_agrees_with_its_noun(count, expected):
    assert text.counted(count, "GPU") == expected


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        ("", {}, ""),
        ("a", {}, "a"),
        ("ab", {"joint": "or"}, "a or b"),
        ("abcd", {}, "a, b, c and d"),
        ("abcde", {}, "a, b, c and 2 more"),
        ("abc", {"total": 3}, "a, b and c"),
        ("abc", {"total": 4}, "a, b, c and 1 more"),
        ("a", {"total": 1201}, "a and 1,200 more"),
    ],
)
def test_a_long_list_of_names_is_shortened(names, options, expected):
    assert text.some(names, **options) == expected


def test_lines_are_left_out_only_where_that_saves_one():
    assert text.some_lines(["a", "b", "c"], 2) == ["a", "b", "c"]
    assert text.some_lines(["a", "b", "c", "d"], 2) == ["a", "b", "and 2 more"]


def test_a_duration_takes_the_largest_unit_that_gives_at_least_two():
    shown = list(map(text.duration, (0, 119, 150, 36 * 3600, 3 * 86400)))
    assert shown == ["0 s", "119 s", "2.5 min", "36 h", "3 d"]


def test_escapes():
    assert text.printable("é\x1b[2J\u202e\t\r\n") == "é\\x1b[2J\\u202e\t\n"
    assert text.one_line("é\x1b[2J\u202e\t\n") == r"é\x1b[2J\u202e\t\n"


def columns(*rows, **options):
    return [line.plain for line in text.columns(rows, **options)]


def test_columns_align_wide_characters_and_drop_an_empty_column():
    assert columns(["日本", "", "x"], ["a", "", Text("y", "red")], ["b"]) == [
        "日本  x",
        "a     y",
        "b",
    ]


def test_the_last_cell_wraps_inside_its_column():
    assert columns(["name", "word " * 9], ["a", "b"], width=40) == [
        "name  word word word word word word word",
        "      word word",
        "a     b",
    ]


def test_one_very_long_cell_does_not_widen_the_other_rows():
    assert columns(["x" * 30, "long"], ["a", "short"], ["bcd", "short"], width=20) == [
        "x" * 20,
        f"    {'x' * 10}  long",
        "a    short",
        "bcd  short",
    ]


@pytest.mark.parametrize("width", [2, 7, 60])
@pytest.mark.parametrize("line", ["word " * 30, "x" * 99, "日本" * 40, "a\x1b\tb\n\n  c " * 20])
def test_wrapping_loses_only_white_space(line, width):
    lines = text.wrap(Text(line), width)
    shown = "\n".join(text.printable(each.plain).expandtabs() for each in lines)
    assert max(map(cell_len, shown.splitlines())) <= width
    assert "".join(shown.split()) == "".join(text.printable(line).split())


def test_wrapping_keeps_styles():
    _, second = text.wrap(Text.assemble("first ", ("second", "red")), 10)
    assert second.markup == "    [red]second[/red]"


def test_importing_the_helpers_does_not_load_rich():
    code = "import sys, gpulab.support.text; print('rich' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
