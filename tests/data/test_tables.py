import pytest

from activeimg.data import read_table, tables
from activeimg.errors import UserError


@pytest.fixture
def read(tmp_path):
    def read(content, required=("x", "y"), optional=("name",)):
        path = tmp_path / "leds.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, required, optional)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1.5,-2\n0,4.125\n",
        "\ufeffX ; Y\r\n1,5;-2\r\n;\r\n\r\n0;4,125\r\n",
        "LED array, measured\n\nled\ty\tx\n0\t−2\t1.5\n1\t4.125\t0",
        'x,y,\n"1,5",-2,\n0,"4,125",\n',
        "# x, y\r1.5e0, -2.\r+0, 4.125\r",
        "x_index,x,y\n7,1.5,-2\n8,0,4.125\n",
    ],
)
def test_spellings_give_the_same_numbers(read, content):
    table = read(content)
    assert (len(table), table.numbers("x"), table.numbers("y")) == (2, [1.5, 0], [-2, 4.125])
    assert table.unit("x") is None
    assert not table.has("name")


@pytest.mark.parametrize(
    ("heading", "unit"),
    [("x (mm)", "mm"), ("X_MM", "mm"), ("x[µm]", "um"), ("x / cm", "cm"), ("x (feet)", "feet")],
)
def test_a_unit_is_exposed(read, heading, unit):
    assert read(f"{heading},y\n1,2\n").unit("x") == unit


def test_text_keeps_its_spelling_and_rows_know_their_lines(read):
    table = read('x,y,Name\n\n1,2,"007, Zelle ü"\n3,4\n')
    assert (table.text("name"), table.lines) == (["007, Zelle ü", ""], [3, 4])


def test_a_lone_column_keeps_its_decimal_commas(read):
    assert read("x\n1,5\n2\n", required=["x"]).numbers("x") == [1.5, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header row"),
        ("1,2\n3,4\n", "no header row"),
        ("x,z\n1,2\n", "line 1: the header has no column y"),
        ("x,y\n", "no rows"),
        ("x,x_mm,y\n1,2,3\n", "both 'x' and 'x_mm'"),
        ("x,y\n1,5,2,5\n", "line 2: it has 4 cells"),
        ("x,y\n1,2\n,3\n", "line 3, column x: the cell is blank"),
        ("x,y\nNaN,2\n", "line 2, column x: 'NaN' is not a finite"),
        ("x,y\n1e999,2\n", "not a finite"),
        ("x;y\n1,234;2\n", "could mean 1.234 or 1234"),
        ("x;y\n1.234;2\n0,5;3\n", "could mean 1.234 or 1234"),
        ('x,y,name\n1,2,"open\n3,4,b\n', "quotation marks"),
        ("x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(UserError, match=rf"leds\.csv.*{message}"):
        read(content).numbers("x")


def test_a_table_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(UserError, match="past the limit"):
        read("x,y\n1,2\n3,4\n")


def test_a_row_of_totals_is_not_taken_for_an_entry(tmp_path):
    (tmp_path / "places.csv").write_text("name,x\na,1\nb,2\nTotal,3\n", encoding="utf-8")
    with pytest.raises(UserError, match="line 4: 'Total'"):
        read_table(tmp_path / "places.csv", ["x"])
