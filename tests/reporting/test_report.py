import base64
import csv
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from browser import chromium
from evaluations import evaluation_of
from PIL import Image
from support import lively_agent, small_config, summary

import activeimg
from activeimg.errors import UserError
from activeimg.reporting import figure_files, viewer
from activeimg.reporting.report import write_report
from activeimg.reporting.text import write_predictions
from activeimg.runs.folder import FIGURE_NAMES
from activeimg.tasks.custom import CustomTask
from activeimg.tasks.patches import PatchTask

SCRIPT = "</script><script>window.ran = 1</script><img src=x.png>"
CLASSES = (SCRIPT, "$^$ & {{ 7 }} \"é'細", "=1+1")
SHAPE = (3, 14, 22)


@pytest.fixture(scope="module", autouse=True)
def small_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figure_files, "PRINT_DPI", 20)
        patch.setattr(figure_files, "EPISODES_DRAWN", 2)
        yield


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A report on awkward names, and non-square images whose pixels tell their own position."""
    _, agent = lively_agent(SHAPE, sensor__preview=4, sensor__scales=2)
    config = small_config(sensor__preview=4, sensor__scales=2)
    rows, columns = np.mgrid[: SHAPE[1], : SHAPE[2]]
    images = np.array([(10 * rows, 10 * columns, np.full_like(rows, 8 * x)) for x in range(30)])
    names = [f"{SCRIPT}\udcff{number}.png" for number in range(30)]
    groups = tuple(f"@{CLASSES[number % 2]}\udcff" for number in range(30))
    task = PatchTask(config, summary(SHAPE, CLASSES))
    evaluation = evaluation_of(task, agent, images.astype(np.uint8), names, groups)
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, {"adaptive": evaluation}, {"verdict": f"Use {SCRIPT}."}, figures=True)
    return path, evaluation


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def page(browser, written):
    browser.open(written[0])
    return browser


def viewer_data(path):
    text = path.read_text(encoding="utf-8")
    return json.loads(re.search(r'id="episode-data">(.*?)</script>', text)[1])


def table(path, name):
    with (path.parent / "figures" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_page_fetches_nothing_and_its_names_stay_text(page, written):
    asked = [event["request"]["url"] for event in page.reported("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [written[0].as_uri()]
    assert not page.reported("Runtime.exceptionThrown", "Log.entryAdded")
    assert page.value("window.ran") is None
    assert page.value("Promise.all([...document.images].map(x => x.decode())).then(() => true)")
    words = page.value("document.body.innerText")
    for expected in (*CLASSES, f"Use {SCRIPT}.", "At most 1% differ.", f"@{CLASSES[1]}"):
        assert expected in words
    assert SCRIPT in page.value("byId('specimen').querySelector('.note').textContent")


def test_the_keyboard_steps_through_what_was_scored(page, written):
    scored = written[1].scored
    page.value("document.querySelector('#right label:last-child input').click()")
    page.value("document.querySelector('#viewer :checked').focus()")
    page.press("ArrowRight")  # on to the first mistake
    mistakes = np.flatnonzero(~scored.correct(early=True))
    worst = mistakes[scored.beliefs(early=True)[mistakes].max(1).argmax()]
    for _ in ("back", "next", "play", "steps"):
        page.press("Tab")
    for step, belief in enumerate(scored.outcomes.probabilities[worst]):
        status = page.value("byId('status').textContent")
        bars = page.value("[...document.querySelectorAll('.bar div')].map(x => x.style.width)")
        assert status.startswith(f"Step {step + 1} of 3")
        assert [float(bar[:-1]) for bar in bars] == pytest.approx(100 * belief, abs=0.01)
        assert ("here" in status or "spent" in status) == (step == scored.stop_steps[worst])
        assert ("saved" in status) == (step > scored.stop_steps[worst])
        page.press("ArrowRight")
    page.value("byId('next').focus()")
    page.press("Enter")
    assert page.value("byId('status').textContent").startswith("Step 2 of 3")


def test_the_box_on_the_screen_holds_the_patch_that_was_acquired(page, written):
    _, evaluation = written
    sensor = evaluation.run.task.sensor
    for number in range(3):
        page.value(f"document.querySelectorAll('.specimens input')[{number}].click(); showStep(2)")
        page.value("document.querySelectorAll('.look, text').forEach(x => x.style.opacity = 0)")
        name = page.value("byId('specimen').querySelector('.note').textContent")
        row = evaluation.indices.tolist().index(int(re.search(r"(\d+)\.png, patient", name)[1]))
        top, left = sensor.corners[evaluation.scored.outcomes.actions[row, 2]].tolist()
        patch = evaluation.specimens.images[evaluation.indices[row], :, top:, left:][:, :4, :4]
        for selector in (".look.current:not(.coarse)", "#measured img"):
            shot = Image.open(io.BytesIO(page.screenshot(selector))).convert("RGB")
            seen = np.array(shot.resize((4, 4), Image.Resampling.NEAREST))
            assert (seen.transpose(2, 0, 1) == patch).all(), selector


def test_each_figure_is_saved_with_its_numbers(written):
    path, evaluation = written
    score, names = evaluation.summary, set(FIGURE_NAMES) - {"leds"}
    files = {f"{name}.{kind}" for name in names for kind in ("png", "svg", "csv")}
    assert {file.name for file in (path.parent / "figures").iterdir()} == {*files, "episodes.gif"}
    assert Image.open(path.parent / "figures" / "episodes.gif").n_frames >= 2

    accuracies = [float(row["accuracy"]) for row in table(path, "accuracy")]
    assert accuracies == pytest.approx(
        [*score["accuracy_by_step"], score["early_stop"]["accuracy"]]
    )
    counts = [int(row["specimens"]) for row in table(path, "confusion")]
    assert counts == np.ravel([score["confusion"], score["early_stop"]["confusion"]]).tolist()
    bins = [row for row in table(path, "calibration") if row["ending"] == "full budget"]
    right = sum(int(row["answers"]) * float(row["accuracy"]) for row in bins)
    assert right == pytest.approx(30 * score["accuracy"])
    mistakes = sum(int(row["mistakes"]) for row in table(path, "patients"))
    assert mistakes == (~evaluation.scored.correct(early=True)).sum()
    assert sum(float(row["share"]) for row in table(path, "looks")) == pytest.approx(3 * 2)


def test_names_stay_text_in_figures_and_their_tables(written):
    path, _ = written
    assert {row["class"] for row in table(path, "confusion")} == {*CLASSES[:2], "'=1+1"}
    assert all(row["patient"].startswith("'@") for row in table(path, "patients"))
    drawing = ElementTree.parse(path.parent / "figures" / "looks.svg")
    assert CLASSES[1] in drawing.getroot().itertext()
    assert not drawing.findall(".//{*}script")


def test_names_stay_text_in_a_spreadsheet():
    row = {"confidence": 0.5, "acquisitions": 2, "actions": ["preview", "r0c4"]}
    stream = io.StringIO()
    write_predictions([{"file": '=1+1,"é".png', "label": "-1", **row}], stream)
    _, written = csv.reader(io.StringIO(stream.getvalue()))
    assert written == ['\'=1+1,"é".png', "-1", "0.5000", "2", "preview r0c4"]


def test_an_led_run_shows_each_pattern_beside_its_frame(led_run, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MOST_EPISODES", 2)
    run = shutil.copytree(led_run.folder.path, tmp_path / "run")
    path = activeimg.report(run, prevalence=0.01, positive="down")
    data = viewer_data(path)
    for step in data["episodes"][0]["steps"]:
        ((_, frame),) = step["measured"]
        urls = data["pictures"][step["pattern"]], data["pictures"][frame]
        sizes = [Image.open(io.BytesIO(base64.b64decode(x.partition(",")[2]))).size for x in urls]
        assert sizes == [(256, 256), (16, 12)]
    text = path.read_text(encoding="utf-8")
    assert "Which LEDs it lights" in text and "prevalence of 1%" in text
    assert 'id="patients"' not in text and not (run / "figures").exists()


def test_a_users_sensor_with_many_classes_and_large_images_gives_a_small_page(tmp_path):
    sensor = f"{Path(__file__).parents[2] / 'experiments' / 'own_parts.py'}:LineScanner"
    config = small_config(sensor__patch=None, custom__sensor=sensor)
    task = CustomTask(config, summary((3, 270, 270), tuple(f"kind {x}" for x in range(100))))
    images = np.random.default_rng(0).integers(0, 256, (40, *task.summary.shape), dtype=np.uint8)
    path = tmp_path / "report.html"
    write_report(path, {"adaptive": evaluation_of(task, task.new_agent(), images)})
    assert path.stat().st_size < 3e6
    text, step = path.read_text(encoding="utf-8"), viewer_data(path)["episodes"][0]["steps"][0]
    assert "99. kind 99" in text and 'id="choices"' not in text
    assert re.fullmatch(r"row\d+", step["action"])
    assert (step["boxes"], step["measured"], len(step["beliefs"])) == ([], [], 5)


def test_a_run_that_navigates_is_sent_to_evaluate(led_run):
    run = replace(led_run, config=led_run.config.changed(sensor={"kind": "endoscope"}))
    with pytest.raises(UserError, match="activeimg evaluate"):
        activeimg.report(run)
