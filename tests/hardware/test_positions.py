"""No column that says where a specimen is goes unread."""

import pytest

import activeimg
from activeimg import Site, UserError
from activeimg.cli.main import main
from activeimg.hardware.sites import read_sites

FOCUS = "z|Z|z_um|Z (µm)|z [mm]|Z/μm|ZPos|zpos|posZ|Stage Z|ZStage|Z-Position|z1|dz|focus|Focus_um"
FOCUS += "|defocus|autofocus offset|PFSOffset|piezo|Depth (um)|focal plane|PositionZ|Z.Drive|slice"
ELSEWHERE = "dx|x_offset|Offset Y (um)|yshift|rotation|Angle (deg)|objective|Unit|StageX"


def sites(folder, text):
    (folder / "places.csv").write_text(text, encoding="utf-8")
    return read_sites(folder / "places.csv")


@pytest.mark.parametrize("heading", [*FOCUS.split("|"), *ELSEWHERE.split("|")])
def test_a_column_that_cannot_be_followed_is_refused_unless_it_is_empty(tmp_path, heading, caplog):
    with pytest.raises(UserError, match="focus" if heading in FOCUS.split("|") else "x and y") as e:
        sites(tmp_path, f"name,x,y,{heading}\na,1,2,\nb,3,4,31.5\n")
    assert f"'{heading}'" in str(e.value)
    assert sites(tmp_path, f"name,x,y,{heading}\na,1,2,\nb,3,4\n")[1] == Site("b", (3, 4))
    assert not caplog.records


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z,focus\n1,2,,5", "'focus'"),
        ("top,left,height,width,z\n0,0,4,4,5", "sets the focus"),
        ("top,left,height,width,Stage X,Stage Y\n0,0,4,4,5,6", "'Stage X'"),
        ("top,left,height,width,FOV\n0,0,4,4,1\n8,8,4,4,2", "one place"),
        ("well,x,y\nA1,0,0\nA2,0,0", "one place"),
    ],
)
def test_so_it_is_beside_boxes_and_other_columns(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        sites(tmp_path, text)


def test_notes_are_named_and_left_alone(tmp_path, caplog):
    headings = "well,size,zone,stage,x_index,patient,area (px)"
    found = sites(tmp_path, f"x,y,{headings}\n1,2,A1,3,4,ring,0,p,9\n5,6,A2,3,4,ring,1,p,9\n")
    assert [site.position for site in found] == [(1, 2), (5, 6)]
    assert headings.replace(",", ", ") in caplog.text


def test_a_focus_is_refused_before_anything_is_written(led_run, tmp_path):
    (tmp_path / "z.csv").write_text("x,y,z\n1000,0,31.5\n", encoding="utf-8")
    for command in (activeimg.acquire, activeimg.collect):
        for positions in (tmp_path / "z.csv", [Site("a", (1000, 0, 31.5))]):
            with pytest.raises(UserError, match=r"focus|\(x, y\)"):
                command(led_run, scope="virtual", positions=positions, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_totals_tell_specimens_from_the_detectors_frames(led_run, tmp_path, capsys):
    (tmp_path / "two.py").write_text("find = lambda x: [(0, 0, *x.shape)] * 2", encoding="utf-8")
    options = ["--scope=virtual", "--limit=2", f"--detector={tmp_path / 'two.py'}:find"]
    assert main(["acquire", str(led_run.folder.path), *options, f"--out={tmp_path / 'out'}"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("4 specimens") and "2 for the detector" in printed
