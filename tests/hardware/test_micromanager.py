import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from illuminate_emulator import IlluminateEmulator
from python_devices import Camera, Shutter, Slm, Stage, core_for, options_for, unicore

from activeimg.errors import DeviceError, UserError
from activeimg.hardware.driver_settings import (
    IlluminateConfig,
    MicroManagerConfig,
    MicroManagerOptions,
)
from activeimg.hardware.function_lights import FunctionLights
from activeimg.hardware.illuminate import IlluminateArray
from activeimg.hardware.micromanager import MicroManager
from activeimg.hardware.protocol import Description, Lighting, Region

ADAPTERS = str(pytest.importorskip("mm_test_adapters").device_adapter_path())
PATIENT_S = 20.0  # never reached, however busy the machine
ON = np.ones(1, int)
CORNER = Region(0, 0, 8, 8)
DEMO_RIG = """
Property,Core,Initialize,0
Device,Hub,DemoCamera,DHub
Device,Cam,DemoCamera,DCam
Device,XY,DemoCamera,DXYStage
Device,Lamp,DemoCamera,DShutter
Device,Laser,DemoCamera,DShutter
Device,Lens,DemoCamera,DObjective
Parent,Cam,Hub
Parent,XY,Hub
Parent,Lamp,Hub
Parent,Laser,Hub
Parent,Lens,Hub
Property,Core,Initialize,1
Property,Core,Camera,Cam
Property,Core,XYStage,XY
Property,Core,Shutter,Lamp
Property,Core,AutoShutter,1
Property,Cam,OnCameraCCDXSize,128
Property,Cam,OnCameraCCDYSize,96
Property,Cam,PixelType,16bit
Property,Cam,BitDepth,12
ConfigGroup,System,Startup,Lamp,State,1
ConfigGroup,System,Startup,Laser,State,1
ConfigGroup,Objective,High,Lens,State,3
ConfigGroup,Objective,High,Laser,State,1
ConfigPixelSize,High,Lens,State,3
PixelSize_um,High,0.25
"""


class Bench:
    """An instrument whose pixels tell where they are. `before[name]` runs once, in that call."""

    def __init__(self, lighting=None, **description):
        description = {"bit_depth": 12, "binnings": (1, 2), "has_stage": True} | description
        self.about = Description((24, 32), lighting=lighting or Lighting(4, 16), **description)
        self.scene = np.arange(24 * 32 * 3, dtype=np.uint16).reshape(24, 32, 3)
        if self.about.channels == 1:
            self.scene = self.scene[..., 0]
        self.levels, self.position, self.exposures, self.before = None, None, [], {}

    def describe(self):
        return self.about

    def light(self, levels):
        self.levels = levels.tolist()
        self.before.pop("light", tuple)()

    def dark(self):
        self.before.pop("dark", tuple)()
        self.levels = None

    def snap(self, region, exposure_ms):
        self.before.pop("snap", tuple)()
        self.exposures.append(exposure_ms)
        top, left, height, width, step = region
        return self.scene[top : top + height : step, left : left + width : step]

    def move(self, x_um, y_um):
        self.before.pop("move", tuple)()
        self.position = x_um, y_um


class Hang:
    """A call that blocks until the `with` block ends."""

    def __init__(self):
        self.began, self.may_end = threading.Event(), threading.Event()

    def __call__(self):
        self.began.set()
        assert self.may_end.wait(PATIENT_S)

    @contextmanager
    def inside(self, call, *arguments):
        with ThreadPoolExecutor(1) as thread:
            future = thread.submit(call, *arguments)
            assert self.began.wait(PATIENT_S)
            try:
                yield future
            finally:
                self.may_end.set()


def raising(error):
    def fail():
        raise error

    return fail


@contextmanager
def scope_on(bench, lights=None, options=None, **devices):
    with core_for(bench, **devices) as core:
        options = options_for(bench) if options is None else MicroManagerOptions(**options)
        with closing(MicroManager(core, lights, options)) as scope:
            yield scope


def calls_to(core, monkeypatch, *names):
    calls = []
    for name in names:
        method = getattr(core, name)
        monkeypatch.setattr(core, name, lambda *a, n=name, m=method: (calls.append(n), m(*a))[1])
    return calls


@pytest.fixture
def cfg(tmp_path):
    (path := tmp_path / "rig.cfg").write_text(DEMO_RIG, encoding="utf-8")
    return path


@pytest.fixture
def core(cfg):
    """The user's own core, on the compiled demo adapters, with both shutters open."""
    from pymmcore_plus import CMMCorePlus

    core = CMMCorePlus(mm_path=ADAPTERS)
    super(CMMCorePlus, core).registerCallback(None)
    core.loadSystemConfiguration(cfg)
    assert open_shutters(core) == ["Lamp", "Laser"]
    yield core
    core.unloadAllDevices()


def open_shutters(core):
    return [label for label in ("Lamp", "Laser") if core.getShutterOpen(label)]


# The compiled demo adapters


def test_a_cfg_file_loads_dark_and_is_unloaded(cfg):
    config = MicroManagerConfig(config=str(cfg), adapters=ADAPTERS, presets={"Objective": "High"})
    with closing(MicroManager(config)) as scope:
        assert open_shutters(scope.core) == [] and not scope.core.getAutoShutter()
        assert scope.describe() == Description(
            (96, 128), 12, Lighting(), 1, (1, 2, 4, 8), 0.25, True
        )
        relayed = []  # a core that relays the devices' events can abort Python at exit
        scope.core.events.XYStagePositionChanged.connect(lambda *event: relayed.append(event))
        scope.move(300, 0)
        scope.light(ON)
        frame = scope.snap(Region(*np.array([8, 16, 32, 64, 2])), np.float32(1.5))
        assert (frame.shape, frame.dtype) == ((16, 32), np.uint16)
        assert list(scope.core.getROI()) == [8, 4, 32, 16] and scope.core.getExposure() == 1.5
        assert open_shutters(scope.core) == ["Lamp"]
        scope.dark()
        assert open_shutters(scope.core) == []
    assert list(scope.core.getLoadedDevices()) == ["Core"] and relayed == []
    scope.close()
    with pytest.raises(DeviceError, match="closed"):
        scope.light(ON)


def test_a_users_core_is_restored_but_left_dark(core):
    core.setProperty("Cam", "Binning", "2")
    core.setROI(3, 5, 20, 10)
    core.setExposure(7)
    with closing(MicroManager(core)) as scope:
        assert (scope.describe().frame, scope.describe().pixel_um) == ((96, 128), None)
        scope.light(ON)
        assert scope.snap(Region(0, 0, 96, 128, 4), 1).shape == (24, 32)
    assert (core.getProperty("Cam", "Binning"), list(core.getROI())) == ("2", [3, 5, 20, 10])
    assert core.getExposure() == 7 and core.getAutoShutter() and open_shutters(core) == []


def test_settings_that_change_nothing_are_not_sent(core, monkeypatch):
    with closing(MicroManager(core)) as scope:
        scope.snap(Region(8, 8, 16, 16, 2), 1)
        calls = calls_to(core, monkeypatch, "setROI", "clearROI", "setExposure", "setProperty")
        scope.snap(Region(8, 8, 16, 16, 2), 1)
        assert calls == []
        core.setExposure(3)  # behind the driver's back
        scope.snap(Region(8, 10, 16, 16, 2), 1)
        assert calls == ["setExposure", "setROI", "setExposure"]


def test_what_the_demo_camera_would_accept_silently_is_refused(core, monkeypatch):
    regions = [(90, 0, 8, 8), (0, 124, 8, 8), (0, -1, 8, 8), (0, 0, 0, 0), (0.5, 0, 8, 8)]
    with closing(MicroManager(core)) as scope:
        calls = calls_to(core, monkeypatch, "setROI", "snapImage", "setXYPosition")
        for region in [*regions, (1, 0, 8, 8, 2), (0, 0, 9, 9, 3), (0, 0, 8, 8, 0)]:
            with pytest.raises(UserError, match=r"not within|multiples|cannot bin"):
                scope.snap(Region(*region), 1)
        for exposure_ms in 0, np.nan, 1e6:
            with pytest.raises(UserError, match="exposure"):
                scope.snap(Region(0, 0, 96, 128), exposure_ms)
        with pytest.raises(UserError, match="finite"):
            scope.move(np.nan, 0)
        assert calls == []


def test_a_colour_camera_gives_red_green_blue(core):
    core.setProperty("Cam", "PixelType", "32bitRGB")
    with closing(MicroManager(core)) as scope:
        assert (scope.describe().channels, scope.describe().bit_depth) == (3, 8)
        frame = scope.snap(Region(0, 0, 96, 128), 1)
        packed = core.getImage(fix=False)  # 0xAARRGGBB
    assert not np.array_equal(frame[..., 0], frame[..., 2])
    if packed.ndim == 2:  # pymmcore-nano unpacks it itself
        packed = np.stack([packed >> 16, packed >> 8, packed], axis=-1) & 255
    assert np.array_equal(frame, packed)


def test_the_stage_has_arrived_when_move_returns(core):
    with closing(MicroManager(core)) as scope:
        scope.move(np.float32(600), -200)
        assert not core.deviceBusy("XY")
        assert core.getXYPosition() == pytest.approx((600, -200), abs=0.1)


def test_a_serial_array_beside_the_camera_keeps_the_lamp_shut(core):
    pytest.importorskip("serial")
    with IlluminateEmulator() as board:
        config = IlluminateConfig(port=board.port, timeout_s=PATIENT_S, connect_timeout_s=PATIENT_S)
        with closing(MicroManager(core, IlluminateArray(config))) as scope:
            assert scope.describe().lighting.sines.shape == (25, 2)
            scope.light(np.arange(25))
            core.setAutoShutter(True)  # as a user interface on the same core might
            assert scope.snap(CORNER, 1).shape == (8, 8)
            assert board.output().tolist() == list(range(25))
            assert open_shutters(core) == [] and not core.getAutoShutter()
            core.setShutterOpen("Laser", True)
            scope.dark()
            assert open_shutters(core) == [] and not board.output().any()
            scope.light(np.arange(25))
        assert not board.output().any()
        IlluminateArray(config).close()  # the port was released


def test_shutters_can_be_chosen_and_ignored(core):
    options = MicroManagerOptions(shutter="Laser", ignore_shutters=("Lamp",))
    with closing(MicroManager(core, options=options)) as scope:
        assert open_shutters(core) == ["Lamp"]
        scope.light(ON)
        assert open_shutters(core) == ["Lamp", "Laser"]
    assert open_shutters(core) == ["Lamp"]


@pytest.mark.parametrize("shares_adapter", [True, False])
def test_a_snap_holds_up_dark_only_for_a_light_on_the_cameras_adapter(core, shares_adapter):
    shown = []
    lights = None if shares_adapter else FunctionLights(shown.append, 1)
    with closing(MicroManager(core, lights)) as scope, ThreadPoolExecutor(1) as thread:

        def held_up():
            scope.light(ON)
            began, snap_image = threading.Event(), core._do_snap_image
            core._do_snap_image = lambda: (began.set(), snap_image())
            snapping = thread.submit(scope.snap, CORNER, 300)
            assert began.wait(PATIENT_S)
            time.sleep(0.03)
            start = time.monotonic()
            scope.dark()
            waited_s = time.monotonic() - start
            assert open_shutters(core) == [] and (shares_adapter or not shown[-1].any())
            snapping.result()
            return waited_s > 0.15

        # A busy machine can spoil a timing either way.
        assert any(held_up() == shares_adapter for _ in range(10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera": "Kam"}, r"micro_manager.camera names 'Kam'.*\['Cam'\]"),
        ({"xy_stage": "Cam"}, "micro_manager.xy_stage"),
        ({"slm": "Lamp"}, "micro_manager.slm"),
        ({"shutter": "Lump"}, "micro_manager.shutter"),
        ({"ignore_shutters": ["Lump"]}, "micro_manager.ignore_shutters"),
    ],
)
def test_a_wrong_label_is_named_and_the_light_is_off(core, options, message):
    with pytest.raises(UserError, match=message):
        MicroManager(core, options=MicroManagerOptions(**options))
    assert open_shutters(core) == [] and core.getAutoShutter()


def test_cameras_that_cannot_be_used_are_refused(core):
    core.setCircularBufferMemoryFootprint(1)
    core.startContinuousSequenceAcquisition(0)
    with pytest.raises(UserError, match="live mode"):
        MicroManager(core)
    core.stopSequenceAcquisition()
    core.setProperty("Cam", "PixelType", "32bit")
    with pytest.raises(UserError, match="8 or 16 bits"):
        MicroManager(core)
    core.setCameraDevice("")
    with pytest.raises(UserError, match="no current camera"):
        MicroManager(core)
    core.setProperty("Cam", "PixelType", "8bit")
    with closing(MicroManager(core, options=MicroManagerOptions(camera="Cam"))) as scope:
        assert scope.snap(CORNER, 1).dtype == np.uint8
    assert core.getCameraDevice() == ""


def test_mistakes_in_loading_name_their_fix(cfg, monkeypatch):
    shown = []
    with pytest.raises(UserError, match=r"micro_manager\.config"):
        MicroManager(cfg.with_name("none.cfg"), FunctionLights(shown.append, 2))
    assert [levels.tolist() for levels in shown] == [[0, 0]]
    with pytest.raises(UserError, match=r"micro_manager\.adapters"):
        MicroManager(MicroManagerConfig(config=str(cfg), adapters=str(cfg)))
    with pytest.raises(UserError, match=r"Objective: Low.*High"):
        presets = {"Objective": "Low"}
        MicroManager(MicroManagerConfig(config=str(cfg), adapters=ADAPTERS, presets=presets))
    with pytest.raises(UserError, match="Put the options in"):
        MicroManager(MicroManagerConfig(config=str(cfg)), options=MicroManagerOptions(bit_depth=8))
    with pytest.raises(UserError, match="not a dict"):
        MicroManager({})
    cfg.write_text("Device,Cam,NoSuchAdapter,DCam\n", encoding="utf-8")
    with pytest.raises(UserError, match=r"(?s)could not load.*NoSuchAdapter.*API version"):
        MicroManager(cfg)
    monkeypatch.setitem(sys.modules, "pymmcore_plus", None)
    with pytest.raises(UserError, match=r"activeimg\[hardware\]"):
        MicroManager(cfg)


def test_a_script_exits_cleanly_and_imports_only_what_it_needs(cfg):
    script = f"""
import logging, sys
import activeimg.hardware.illuminate
from activeimg.hardware.micromanager import MicroManager, MicroManagerConfig
assert not {{"pymmcore_plus", "serial"}} & set(sys.modules)
config = MicroManagerConfig(config={str(cfg)!r}, adapters={ADAPTERS!r})
MicroManager(config).close()
never_closed = MicroManager(config)
never_closed.light([1])
assert "torch" not in sys.modules and logging.root.level == logging.WARNING
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_a_cfg_file_opens_on_a_core_that_is_not_pymmcores(cfg, monkeypatch):
    """So it is where pymmcore-nano is installed, which pymmcore-plus prefers."""
    monkeypatch.setitem(sys.modules, "pymmcore", None)
    with closing(MicroManager(cfg)) as scope:
        assert scope.snap(CORNER, 1).shape == (8, 8)


def test_a_cfg_file_may_hold_python_devices(cfg, monkeypatch):
    source = "import python_devices\nclass Lamp(python_devices.Shutter):\n"
    source += "    def __init__(self): super().__init__(None)\n"
    source += "    def set_open(self, open): self.is_open = open\n"
    cfg.with_name("rig_lamp.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(cfg.parent)
    initialise = "Property,Core,Initialize,1"
    text = DEMO_RIG.replace(initialise, f"#py pyDevice,Own,rig_lamp,Lamp\n{initialise}")
    cfg.write_text(text, encoding="utf-8")
    with closing(MicroManager(cfg, options=MicroManagerOptions(shutter="Own"))) as scope:
        scope.light(ON)
        assert scope.core.getShutterOpen("Own") and open_shutters(scope.core) == []
        assert scope.snap(CORNER, 1).shape == (8, 8)


# Python devices


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "lighting",
    [
        Lighting(),
        Lighting(4, 16),
        Lighting(6, 4096),
        Lighting(12, 256, 3, wavelengths_nm=(625, 525, 470)),
    ],
)
def test_an_instrument_is_the_same_through_the_core(lighting, channels):
    bench = Bench(lighting, channels=channels, pixel_um=0.5)
    with scope_on(bench) as scope:
        assert scope.describe() == bench.describe()
        levels = lighting.levels - 1 - np.arange(lighting.count)
        scope.light(levels)
        assert bench.levels == levels.tolist()
        for region in Region(3, 5, 7, 11), Region(4, 6, 20, 8, 2), Region(0, 0, 24, 32):
            assert np.array_equal(scope.snap(region, 2.5), bench.snap(region, 2.5))
        assert set(bench.exposures) == {2.5}
        scope.move(10, -20)
        assert bench.position == (10, -20)
    assert bench.levels is None


def test_slm_pixels_are_row_by_row_and_colour_major():
    bench = Bench(Lighting(12, 256, 3, wavelengths_nm=(625, 525, 470)))
    with scope_on(bench) as scope:
        scope.light(np.arange(12, dtype=np.uint8))
        assert scope.core.getSLMImage()[0].tolist() == [[0, 4, 8], [1, 5, 9]]
        for level in 256, -1, 0.99:  # each of which the core would cast silently
            with pytest.raises(UserError, match="whole numbers"):
                scope.light(np.full(12, level))
        assert bench.levels == list(range(12))


@pytest.mark.parametrize(
    ("dtype", "setting", "outcome"),
    [
        (np.uint8, None, 256),
        (np.uint16, None, 65_536),
        (bool, None, 2),
        (np.float32, 100, 100),
        (np.float32, None, "does not give its levels"),
        (np.uint8, 257, "hold 256 values"),
    ],
)
def test_an_slms_levels_come_from_its_type_or_the_setting(dtype, setting, outcome):
    bench = Bench()
    slm = type("Typed", (Slm,), {"dtype": lambda _: dtype})(bench)
    opening = scope_on(bench, options={"slm_levels": setting}, SLM=slm)
    if isinstance(outcome, str):
        with pytest.raises(UserError, match=outcome), opening:
            pass
    else:
        with opening as scope:
            assert scope.describe().lighting.levels == outcome
            scope.light(np.array([0, 1, outcome - 1, 0]))
            assert bench.levels == [0, 1, outcome - 1, 0]


@pytest.mark.parametrize(
    ("name", "dtype", "options", "on"),
    [
        ("MightexPolygon1000", np.uint8, {}, 255),
        ("MightexPolygon1000", np.uint8, {"slm_levels": 2}, 255),
        ("Mosaic3", np.uint8, {}, 1),
        ("Mosaic3", np.uint8, {"slm_levels": 2}, 1),
        ("Other", np.uint8, {"slm_levels": 2}, 255),
        ("Other", np.uint16, {"slm_levels": 2}, 65_535),
        ("Other", np.float32, {"slm_levels": 2}, 1),
        ("Other", np.uint8, {"slm_on_value": 1}, 1),
    ],
)
def test_an_slm_of_two_levels_is_sent_its_own_value_for_on(name, dtype, options, on):
    slm = type(name, (Slm,), {"dtype": lambda _: dtype})(bench := Bench())
    with scope_on(bench, options=options, SLM=slm) as scope:
        assert scope.describe().lighting.levels == 2
        scope.light(np.array([0, 1, 1, 0]))
        assert bench.levels == [0, on, on, 0]


@pytest.mark.parametrize("options", [{"slm_on_value": 256}, {"slm_on_value": 1, "slm_levels": 4}])
def test_a_value_for_on_must_suit_the_slm(options):
    with pytest.raises(UserError, match="slm_on_value"), scope_on(Bench(), options=options):
        pass


def test_an_slm_with_a_timer_holds_its_pattern_for_the_whole_exposure():
    class Timed(Slm):
        def display_image(self):
            self.shown_for_ms = self.exposure_ms
            super().display_image()

        def set_exposure(self, interval_ms):
            self.exposure_ms = min(interval_ms, 50_000)

    slm = Timed(bench := Bench())
    slm.exposure_ms = 5
    with scope_on(bench, SLM=slm) as scope:
        slm.exposure_ms = 1  # behind the driver's back
        scope.light(np.arange(4))
        scope.snap(CORNER, 2000)
        assert slm.shown_for_ms == 50_000
        with pytest.raises(UserError, match="holds a pattern for 50000 ms"):
            scope.snap(CORNER, 50_001)
    assert bench.exposures == [2000] and slm.exposure_ms == 5


@pytest.mark.parametrize(
    ("error", "has_timer"),
    [
        (NotImplementedError(), False),
        (RuntimeError("Unsupported device command (11)"), False),
        (ValueError("too long"), True),
    ],
)
def test_an_slm_that_refuses_an_exposure_works_only_if_it_has_no_timer(error, has_timer):
    slm = type("Refusing", (Slm,), {"set_exposure": lambda *_: raising(error)()})(bench := Bench())
    if has_timer:
        with pytest.raises(UserError, match="slm_exposure_ms"), scope_on(bench, SLM=slm):
            pass
    with scope_on(bench, options={"slm_exposure_ms": None} if has_timer else {}, SLM=slm) as scope:
        scope.light(np.arange(4))
        assert bench.levels == [0, 1, 2, 3]


def test_an_slm_that_cannot_be_read_back_works():
    bench = Bench()
    slm = type("Blind", (Slm,), {"get_image": unicore.SLMDevice.get_image})(bench)
    with scope_on(bench, SLM=slm) as scope:
        scope.light(np.arange(4))
        assert bench.levels == [0, 1, 2, 3]
    assert bench.levels is None


def test_the_sources_that_are_not_used_go_dark():
    array, lamp = Bench(), Bench(Lighting())
    for options, count in ({}, 4), ({"shutter": "Shutter"}, 1):
        array.levels, lamp.levels = [1] * 4, [1]
        with scope_on(array, options=options, Shutter=Shutter(lamp)) as scope:
            assert array.levels is None and lamp.levels is None
            assert scope.describe().lighting.count == count


def test_missing_devices_are_named():
    with pytest.raises(UserError, match="no current SLM or shutter"), scope_on(Bench(), SLM=None):
        pass
    lights = FunctionLights(len, 1)
    with pytest.raises(UserError, match="one light"), scope_on(Bench(), lights, {"slm": "SLM"}):
        pass
    with scope_on(Bench(has_stage=False)) as scope, pytest.raises(UserError, match="no XY stage"):
        scope.move(0, 0)


@pytest.mark.parametrize("lighting", [Lighting(), Lighting(4, 16)])
def test_a_light_that_ignores_dark_is_reported(lighting, monkeypatch):
    with scope_on(Bench(lighting)) as scope, monkeypatch.context() as patch:
        scope.light(np.ones(lighting.count))
        patch.setattr(Shutter, "set_open", lambda *_: None)
        patch.setattr(Slm, "set_image", lambda *_: None)
        with pytest.raises(DeviceError, match=r"did not shut|does not hold"):
            scope.dark()


@pytest.mark.parametrize("error", [OSError("cable"), TimeoutError("cable"), KeyboardInterrupt()])
@pytest.mark.parametrize("call", ["dark", "move", "light", "snap"])
def test_a_fault_at_any_call_surfaces_and_a_second_run_works(call, error):
    bench = Bench()
    expected = DeviceError if isinstance(error, Exception) else KeyboardInterrupt

    def run(core):
        with closing(MicroManager(core)) as scope:  # the first `dark` is part of the set-up
            scope.move(1, 2)
            scope.light(np.arange(4))
            return scope.snap(CORNER, 1)

    with core_for(bench) as core:
        bench.before[call] = raising(error)
        with pytest.raises(expected, match=str(error) or None):
            run(core)
        assert bench.levels is None and bench.exposures == []
        assert core.getAutoShutter() and list(core.getROI()) == [0, 0, 32, 24]
        assert np.array_equal(run(core), bench.scene[:8, :8])


@pytest.mark.parametrize("lighting", [Lighting(), Lighting(4, 16)])
def test_dark_and_close_get_past_a_python_camera_that_hangs(lighting):
    bench = Bench(lighting)
    bench.before["snap"] = hang = Hang()
    with scope_on(bench) as scope:
        scope.light(np.ones(lighting.count))
        with hang.inside(scope.snap, CORNER, 1) as snapping:
            scope.dark()
            assert bench.levels is None
            with pytest.raises(DeviceError, match="has not returned"):
                scope.light(np.ones(lighting.count))
            scope.close()
            assert not snapping.done() and not scope.core.getAutoShutter()
        assert scope.core.getAutoShutter() and list(scope.core.getROI()) == [0, 0, 32, 24]


@pytest.mark.parametrize(("grows", "read_out"), [(True, [0, 0, 16, 16]), (False, [0, 0, 32, 24])])
def test_a_camera_that_rounds_its_region_still_gives_the_pixels_asked_for(grows, read_out):
    class Coarse(Camera):
        def set_roi(self, x, y, width, height):
            side = 16 if grows else 8
            super().set_roi(x // 8 * 8, y // 8 * 8, side, side)

    bench = Bench()
    with scope_on(bench, Camera=Coarse(bench)) as scope:
        assert np.array_equal(scope.snap(Region(3, 5, 7, 6), 1), bench.scene[3:10, 5:11])
        assert list(scope.core.getROI()) == read_out


def test_a_camera_without_regions_or_binning_is_cropped_on_request():
    class Plain(Camera):
        set_roi, set_binning = unicore.CameraDevice.set_roi, None

    bench = Bench()
    with scope_on(bench, Camera=Plain(bench)) as scope:
        assert scope.describe().binnings == (1,)
        with pytest.raises(DeviceError, match=r"micro_manager\.hardware_roi"):
            scope.snap(CORNER, 1)
    with scope_on(bench, options={"hardware_roi": False}, Camera=Plain(bench)) as scope:
        assert np.array_equal(scope.snap(Region(3, 5, 7, 6), 1), bench.scene[3:10, 5:11])


def test_binning_may_be_spelt_as_a_product():
    camera = Camera(bench := Bench())
    camera.register_property(
        "Binning",
        getter=lambda self: f"{self.binning}x{self.binning}",
        setter=lambda self, value: self.set_binning(value[0]),
        allowed_values=["1x1", "1x4", "2x2"],
        property_type=str,
    )
    with scope_on(bench, Camera=camera) as scope:
        assert scope.describe().binnings == (1, 2)
        assert np.array_equal(scope.snap(Region(0, 0, 8, 8, 2), 1), bench.scene[:8:2, :8:2])


def test_a_camera_that_misbehaves_is_reported(monkeypatch):
    with scope_on(Bench()) as scope:
        with monkeypatch.context() as patch, pytest.raises(DeviceError, match="binning 2, but"):
            patch.setattr(scope.core, "setProperty", lambda *_: None)
            scope.snap(Region(0, 0, 8, 8, 2), 1)
        for frame in np.zeros((8, 9), np.uint16), np.zeros((8, 8), np.float32):
            monkeypatch.setattr(scope.core, "getImage", frame.copy)
            with pytest.raises(DeviceError, match=r"unsigned counts of shape \(8, 8\)"):
                scope.snap(CORNER, 1)


def test_a_stage_that_stops_short_or_never_stops_is_reported(monkeypatch):
    class Short(Stage):
        def set_position_um(self, x, y):
            super().set_position_um(min(x, 100), y)

    stage = Short(bench := Bench())
    with scope_on(bench, XY=stage) as scope:
        scope.move(104, 0)
        with pytest.raises(DeviceError, match=r"stopped at \(100"):
            scope.move(106, 0)
        scope.core.setTimeoutMs(1)
        monkeypatch.setattr(Short, "busy", lambda _: True)
        with pytest.raises(DeviceError, match="timed out"):
            scope.move(0, 0)
        assert stage.stops == 1


# The user's function


def test_a_function_beside_the_camera_gets_checked_levels():
    shown = []
    lights = FunctionLights(shown.append, 6, levels=4, colours=3, sines=[(0, 0), (0.1, -0.2)])
    with scope_on(Bench(), lights) as scope:
        lighting = scope.describe().lighting
        assert (lighting.count, lighting.levels, lighting.colours) == (6, 4, 3)
        assert lighting.sines.tolist() == [[0, 0], [0.1, -0.2]]
        scope.light(np.array([0.0, 1, 2, 3, 0, 0]))
        with pytest.raises(UserError, match="Light 0 was given the level 4"):
            scope.light(np.full(6, 4))
    assert [levels.tolist() for levels in shown] == [[0] * 6, [0, 1, 2, 3, 0, 0], [0] * 6]


def test_a_function_that_fails_to_go_dark_does_not_leave_the_lamp_on(core):
    with pytest.raises(DeviceError, match=r"light function failed.*cable"):
        MicroManager(core, FunctionLights(lambda _: raising(OSError("cable"))(), 1))
    assert open_shutters(core) == []


def test_a_function_that_hangs_is_not_confirmed_dark_and_its_late_pattern_is_undone():
    shown, hang = [], Hang()
    lights = FunctionLights(lambda x: (x.any() and hang(), shown.append(x.tolist())), 1)
    with hang.inside(lights.light, ON) as lighting, pytest.raises(DeviceError, match="still busy"):
        lights.dark()
    with pytest.raises(DeviceError, match="switched off before"):
        lighting.result()
    assert shown == [[0], [1], [0]]


@pytest.mark.parametrize(
    "mistake",
    [
        {"function": "leds"},
        {"count": 0},
        {"count": 2.5},
        {"levels": 1},
        {"colours": 3},
        {"sines": [(0, 0)]},
        {"sines": [(0, 0), (4, 4)]},
    ],
)
def test_a_functions_description_is_checked(mistake):
    with pytest.raises(UserError, match=next(iter(mistake))):
        FunctionLights(**{"function": len, "count": 2} | mistake)
